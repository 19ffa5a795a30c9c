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


def seeded_random():
    """Returns a generator and prints its seed, which TEST_SEED replays."""
    seed = int(os.environ.get("TEST_SEED") or random.SystemRandom().getrandbits(32))
    print(f"TEST_SEED={seed}")
    return random.Random(seed)
