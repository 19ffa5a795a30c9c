"""The intended differences. docs/compatibility.md gives the reason for each name."""

from tests.clients.support.raw import Error
from tests.differential.rules import data, groups, topics  # noqa: F401
from tests.differential.rules.rule import RULES

NO_BACK_OFF = "no-back-off"
FREE_ASSIGNMENT = "free-assignment"
EMPTY_SUBSCRIPTION = "empty-subscription"
FORGOTTEN_SYNC = "forgotten-sync"
NAMES = {NO_BACK_OFF, FREE_ASSIGNMENT, EMPTY_SUBSCRIPTION, FORGOTTEN_SYNC}
NAMES |= {each.name for each in RULES}


def explain(difference):
    where = difference.where
    return next((r for r in RULES if where in r.places and r.accepts(difference)), None)


def kafka_asks_for_retry(exchange):
    """Kafka aborts an open transaction and has the client ask again. Its second answer counts."""
    if exchange.api != "InitProducerId" or not (exchange.kafka and exchange.varve):
        return False
    codes = exchange.kafka["error_code"], exchange.varve["error_code"]
    return codes == (Error.CONCURRENT_TRANSACTIONS, Error.NONE)
