"""A day at an outpatient clinic, as a discrete-event simulation.

Booked patients come a little early or late, or not at all; walk-ins come at random. Each sees the nurse, then one
of two doctors, and some go to the lab and back to a doctor. Times are minutes from the first appointment.
"""

import heapq
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

BOOKED = 36
NO_SHOW_CHANCE = 0.1
LAB_CHANCE = 0.25
WALK_INS_UNTIL, MINUTES_PER_WALK_IN = 360, 45
CLOSING = 480
WAITING, DOCTOR_PRESENT, OVERTIME = 0.4, 2.0, 6.0  # the cost of a minute
LONG_WAIT = 30  # in all queues together


@dataclass
class Patient:
    arrival: float
    booked: bool
    nurse: float  # how long each stage takes
    doctor: float
    lab: float  # 0: no lab work
    review: float
    waited: float = 0.0

    @classmethod
    def draw(cls, rng: random.Random, arrival: float, booked: bool) -> "Patient":
        lab = rng.uniform(20, 50) if rng.random() < LAB_CHANCE else 0.0
        return cls(arrival, booked, rng.gammavariate(4, 1.2), rng.lognormvariate(2.6, 0.5), lab, rng.uniform(3, 8))


def appointments(params: dict) -> Iterator[float]:
    """The gap between appointments changes steadily from morning to midday, and from midday to afternoon."""
    time = 0.0
    for slot in range(BOOKED):
        yield time
        position = 2 * slot / (BOOKED - 2) - 1
        end = params["morning_gap"] if position < 0 else params["afternoon_gap"]
        time += abs(position) * end + (1 - abs(position)) * params["midday_gap"]


def patients(params: dict, seed: int) -> Iterator[Patient]:
    """A seed gives the same people whatever the parameters, so two schedules are compared on the same day."""
    rng = random.Random(seed)
    for time in appointments(params):
        patient = Patient.draw(rng, time + rng.gauss(-5, 8), booked=True)
        if rng.random() > NO_SHOW_CHANCE:
            yield patient
    time = 0.0
    while (time := time + rng.expovariate(1 / MINUTES_PER_WALK_IN)) < WALK_INS_UNTIL:
        yield Patient.draw(rng, time, booked=False)


@dataclass
class Station:
    free: int = 0
    queue: list = field(default_factory=list)  # a heap, by rank


class Day:
    """A patient's visit is a generator. It yields (station, minutes) for each stage, and resumes when that ends."""

    def __init__(self, params: dict, seed: int) -> None:
        self.now = 0.0
        self.events: list = []
        self.order = itertools.count()  # breaks ties in the heaps
        self.walk_in_delay = params["walk_in_delay"]
        self.nurse, self.doctors, self.lab = Station(free=1), Station(), Station(free=2)
        self.shift_starts = params["first_doctor_start"], params["second_doctor_start"]
        for start in self.shift_starts:
            self.schedule(start, self.release, self.doctors)
        self.patients = list(patients(params, seed))
        for patient in self.patients:
            self.schedule(patient.arrival, self.advance, patient, self.visit(patient))

    def visit(self, patient: Patient) -> Iterator[tuple[Station, float]]:
        yield self.nurse, patient.nurse
        yield self.doctors, patient.doctor
        if patient.lab:
            yield self.lab, patient.lab
            yield self.doctors, patient.review

    def schedule(self, time: float, action, *arguments) -> None:
        heapq.heappush(self.events, (time, next(self.order), action, arguments))

    def advance(self, patient: Patient, visit: Iterator[tuple[Station, float]]) -> None:
        if stage := next(visit, None):
            station, minutes = stage
            rank = patient.arrival + (0 if patient.booked else self.walk_in_delay)
            heapq.heappush(station.queue, (rank, next(self.order), self.now, minutes, patient, visit))
            self.serve(station)

    def release(self, station: Station) -> None:
        station.free += 1
        self.serve(station)

    def serve(self, station: Station) -> None:
        if station.free and station.queue:
            station.free -= 1
            _, _, joined, minutes, patient, visit = heapq.heappop(station.queue)
            patient.waited += self.now - joined
            self.schedule(self.now + minutes, self.advance, patient, visit)
            self.schedule(self.now + minutes, self.release, station)

    def run(self) -> dict[str, float]:
        while self.events:
            self.now, _, action, arguments = heapq.heappop(self.events)
            action(*arguments)
        present = sum(self.now - start for start in self.shift_starts)
        waiting = sum(patient.waited for patient in self.patients)
        waits = [patient.waited for patient in self.patients if patient.booked]
        return {
            "cost": WAITING * waiting + DOCTOR_PRESENT * present + OVERTIME * max(0.0, self.now - CLOSING),
            "late": fmean(wait > LONG_WAIT for wait in waits),
            "wait": fmean(waits),
        }


def one_day(params: dict, seed: int) -> dict[str, float]:
    return Day(params, seed).run()


def simulate(params: dict, seed: int) -> dict[str, float]:
    """Means over 20 working days.

    `cost` is of waiting, doctors' time and overtime. `late` is the share of booked patients who wait over
    half an hour, and `wait` is their mean wait.
    """
    days = [one_day(params, 20 * seed + day) for day in range(20)]
    return {name: fmean(day[name] for day in days) for name in days[0]}
