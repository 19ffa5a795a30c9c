"""What the client tests share."""

import os
import random
import time

IS_FULL = os.environ.get("TEST_FULL", "0") not in ("", "0")
PATIENCE_S = 120  # Only a failing test waits this long, so it suits a loaded machine.


def wait_until(condition, what, timeout_s=PATIENCE_S):
    """Calls `condition` until its result is true, and returns that result."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(0.02)
    return result


def choose_seed():
    """The short form is the same each time, so that it fails only for what a change has done."""
    given = os.environ.get("TEST_SEED")
    return int(given or (random.SystemRandom().getrandbits(32) if IS_FULL else 1))


def seeded_random():
    """Returns a generator and prints its seed, which TEST_SEED replays."""
    seed = choose_seed()
    print(f"TEST_SEED={seed}")
    return random.Random(seed)
