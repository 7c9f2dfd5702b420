"""A web service of several servers, each with a queue and a cache. Times are in milliseconds."""

import random
from collections import OrderedDict
from itertools import accumulate

REQUESTS, WARM_UP = 6000, 2000
ARRIVAL_GAP = 2.5
HIT, MISS = 3.0, 25.0  # mean times to answer from the cache, and from the database
STALL_CHANCE, STALL = 0.01, 150.0  # a server now and then pauses to collect garbage
SERVER_COST, ENTRY_COST = 1.5, 0.001  # in milliseconds of mean delay that they are worth
POPULARITY = list(accumulate(1 / rank for rank in range(1, 2001)))  # Zipf's law


class Server:
    def __init__(self, cache_size: int, eviction: str, rng: random.Random) -> None:
        self.cache_size, self.eviction, self.rng = cache_size, eviction, rng
        self.cache: OrderedDict[int, None] = OrderedDict()
        self.free_at = 0.0

    def serve(self, key: int, now: float, work: float, stalls: bool) -> float:
        """When the answer is ready."""
        self.free_at = max(self.free_at, now) + work * (HIT if key in self.cache else MISS) + stalls * STALL
        if key not in self.cache and len(self.cache) == self.cache_size:
            del self.cache[self.rng.choice(list(self.cache)) if self.eviction == "random" else next(iter(self.cache))]
        self.cache[key] = None
        if self.eviction == "least-recent":
            self.cache.move_to_end(key)
        return self.free_at


def simulate(params: dict, seed: int) -> float:
    """The mean delay of a request, plus the cost of the servers and their memory."""
    # The traffic has a stream of its own, so that settings which share a seed face the same requests.
    traffic, chance = random.Random(seed), random.Random(seed + 2**31)
    servers = [Server(params["cache_size"], params["eviction"], chance) for _ in range(params["servers"])]
    now = delay = 0.0
    for number, key in enumerate(traffic.choices(range(len(POPULARITY)), cum_weights=POPULARITY, k=REQUESTS)):
        now += traffic.expovariate(1 / ARRIVAL_GAP)
        work, stalls = traffic.expovariate(1), traffic.random() < STALL_CHANCE
        match params["routing"]:
            case "random":
                first = chance.randrange(len(servers))
            case "round-robin":
                first = number % len(servers)
            case "least-busy":
                first = min(range(len(servers)), key=lambda index: servers[index].free_at)
            case _:
                first = key % len(servers)
        done = servers[first].serve(key, now, work, stalls)
        if params["hedge"] and done > now + params["hedge_wait"]:
            second = servers[(first + 1) % len(servers)]
            done = min(done, second.serve(key, now + params["hedge_wait"], work, stalls=False))
        delay += (done - now) * (number >= WARM_UP)
    return delay / (REQUESTS - WARM_UP) + len(servers) * (SERVER_COST + ENTRY_COST * params["cache_size"])
