"""The parts of the default method, each with the probe that shows it, and the edits that switch it off."""

from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).parents[3] / "zonat_server/optimizers/default"


class Part(NamedTuple):
    name: str
    probe: str
    edits: tuple[tuple[str, str, str], ...]  # a file, a text in it, and what replaces it


def part(name, probe, *edits):
    return Part(name, probe, edits)


CLIP, DRAW = "    return np.clip(variances, np.maximum(least", "background.prior_draw(rng)"
NO_CUBES = "models/quadratic.py", CLIP, "    variances[SLOTS[Group.SKEW]] = 0\n" + CLIP
NO_SAVINGS = "noise/trend.py", "if len(spread) > WIDEST_SMOOTH or", "if True or"
PARTS = [
    part("events", "spikes", ("noise/events.py", "if not shown.any() or", "if True or")),
    part("running surprises again", "spikes", ("repeats.py", "surprises.max() / SURPRISE", "0")),
    part("a point that has run may lead", "exact spikes", ("nomination.py", "for at in proven[:1]:", "for at in ():")),
    part("lopsided events", "rare cost", ("noise/events.py", "skewed = lopsided", "skewed = lopsided = False")),
    part("floors", "costs", ("noise/events.py", "cost = frequent_cost(runs, rows, likelihood)", "cost = 0.0")),
    part("bands", "costs", ("noise/trend.py", "PRIOR_OF_BANDS / len(scores)", "1e-200")),
    part("savings", "lean costs", NO_SAVINGS),
    part("the same for failures", "lean failures", NO_SAVINGS),
    part("fewer scouts as a trend shows", "lean costs", ("fit.py", "shown = 1 + 1.5 *", "shown = 1 + 0 *")),
    part("a look from a plateau", "plateau", ("search.py", "ON_A_PLATEAU = 0.8", "ON_A_PLATEAU = 0.0")),
    part("weak effects stay", "weak", ("idle.py", "DEAREST = 0.4, 0.8", "DEAREST = 1e9, 1e9")),
    part("no narrow terms", "noisy mixed", ("models/kernel.py", "rugged: bool = False", "rugged: bool = True")),
    part("widening for them", "rare cost", ("proposals/width.py", "EVENT_ERROR = 0.1", "EVENT_ERROR = 1e30")),
    part("convex ramps", "steep risk", ("noise/trend.py", "0, 1) ** powers", "0, 1) ** np.sign(powers)")),
    part("a fence", "flaky", ("hazard.py", "if not self.patchy:", "if True:")),
    part("time as a rival cause", "spells", ("hazard.py", "FOR_THE_PLACE = 1.0", "FOR_THE_PLACE = 1e9")),
    part("the safest few runs", "flaky", ("hazard.py", "SAFEST = 8", "SAFEST = 1e9")),
    part("short strides in a mixed space", "stations", ("proposals/candidates.py", "FEW = 20", "FEW = 0")),
    part("strides that grow", "travel", ("proposals/candidates.py", "TRAVELLED = 2.0", "TRAVELLED = 1e9")),
    part("scouts on the safe side", "two risks", ("search.py", "CHOICE = 3", "CHOICE = 1")),
    part("failures elsewhere", "flaky", ("hazard.py", "[near] if repeatable or", "[near] if True or")),
    part("no race amid exact spikes", "exact spikes",
         ("nomination.py", "settled = 0, bool(", "settled = 0, bool(0 and ")),
    part("a long step", "far", ("proposals/newton.py", "if np.linalg.norm(short.shift) <", "if 0 <")),
    part("scouting", "risks", ("fit.py", "return MOST_SCOUTING *", "return 0 *")),
    part("rare costs in the run-off", "risky start",
         ("nomination.py", "return float(fit.like", "return 0 * float(fit.like")),
    part("a shorter Newton step", "cliffs", ("proposals/newton.py", "shift, shift / 4:", "(shift,):")),
    part("weights of long tails", "tails", ("weighing.py", "OUTLYING = 2.5, 5.0", "OUTLYING = 1e9, 1e9")),
    part("the link's bend", "queues", ("noise/link.py", "start=max(centre, 0) + gap", "start=1e7")),
    part("penalties as failures", "walls", ("cliffs.py", "if len(ordered) < 4:", "if True:")),
    part("looking across the space", "walls",
         ("search.py", "if self._has_found_nothing(", "if 0 and self._has_found_nothing(")),
    part("an even look", "islands", ("../random_search.py", "if domain.rules is None and len(", "if 0 and len(")),
    part("no price on hopeless places", "corners", ("hazard.py", "HOPELESS = 0.1, 0.75", "HOPELESS = 0.1, 2")),
    part("a unit from below", "overloads", ("cliffs.py", "TOWERING = 30", "TOWERING = 1e300")),
    part("the same in a mixed space", "graded", ("cliffs.py", "TOWERING = 30", "TOWERING = 1e300")),
    part("one look in every study", "added", ("proposals/family.py", "50, 100, 24", "50, 100, 0")),
    part("going to lower ground", "added", ("repeats.py", "BORNE_OUT = 6.0,", "BORNE_OUT = 1e300,")),
    part("a third run", "spiky",
         ("repeats.py", "(usable >= first)", "(usable >= first) * ~verdict.runs.repeated[usable]")),
    part("fines as events", "fines", ("cliffs.py", "LEDGE = 1000, 3", "LEDGE = 1000, 1e300")),
    part("doubt of a few events", "strays", ("noise/trend.py", "FEWEST_EVENTS = 6", "FEWEST_EVENTS = 0")),
    part("doubt of weak evidence", "strays", ("noise/trend.py", "doubt += rare *", "doubt += 0 *")),
    part("a price on failures", "queues", ("search.py", "blamed(turn.runs, lost,", "blamed(turn.runs, lost[:0],")),
    part("the run-off", "queues", ("nomination.py", "(*basins, *rivals), noise", "None, noise")),
    part("the map of the noise", "storms", ("noise/places.py", "if len(runs) < FEWEST or", "if True or")),
    part("its prior", "storms", ("noise/places.py", "return self.error * (", "return 0 * (")),
    part("idle parameters go back", "idle", ("idle.py", "SEASONED = 50", "SEASONED = 1e9")),
    part("the survey and the race", "basins", ("proposals/relay.py", "AMPLE = 40", "AMPLE = 1e9")),
    part("following dips", "basins", ("proposals/survey.py", "FOLLOWING, BLIND = 0.4,", "FOLLOWING, BLIND = 0.0,")),
    part("the smoothed optimum", "flat", ("proposals/gaussian.py", "centre if loss", "centre if 0 and loss")),
    part("the opening's shape", "tight", ("proposals/basins.py", "variances **= max", "variances **= 0 * max")),
    part("kernels' own quadratic", "reals",
         ("models/basis.py", "self.root @ self._smoothed_quadratics()", "0 * self._smoothed_quadratics()")),
    part("floors on the priors", "reals",
         ("models/quadratic.py", "LEAST_OFFSET = 0.4", "LEAST_OFFSET = 0"),
         ("models/quadratic.py", "LEAST_SHAPE_ERROR = 0.3", "LEAST_SHAPE_ERROR = 0")),
    part("a fitted knee", "reals", ("noise/link.py", "self.knee + step", "self.knee")),
    part("single runs share seeds", "seeded", ("search.py", "SHARERS = 3", "SHARERS = 0")),
    part("cubes", "rates", NO_CUBES),
    part("clear of a half-open bound", "rates", ("proposals/gaussian.py", "(at_start >= 1)", "False")),
    part("running average", "long", ("proposals/gaussian.py", "if not retired:", "if True:")),
    part("no trend in a game", "games", ("models/kernel.py", "if sample.game:", "if False:")),
    part("its fixed metric", "game regrets", ("models/kernel.py", "if not sample.game:", "if True:")),
    part("waves and ripples", "mixed",
         ("models/kernel.py", "np.sin(phases) /", "0 * np.sin(phases) /"),
         ("models/kernel.py", "(1 - np.cos(phases))", "0 * phases")),
    part("bowl and axes", "wide mixed",
         ("models/kernel.py", "        for each in FREQUENCIES:",
          "        parts = [0 * part for part in parts]\n        for each in FREQUENCIES:")),
    part("rounding one coordinate at a time", "mixed",
         ("../../families/lattice.py", "(points[column] - conditional) / spread", "shocks[:, column]")),
    part("pushes to the next integer", "mixed",
         ("proposals/neighbourhood.py", "rng.integers(3 * len(columns) + 1, size=count)", "np.full(count, -1)")),
    part("candidates along the axes", "mixed", ("proposals/neighbourhood.py", "chosen * moves", "0 * moves")),
    part("wide blind draws", "valleys", ("proposals/candidates.py", "if spent < WIDE_UNTIL:", "if False:")),
    part("a changed choice", "choices", ("proposals/candidates.py", "if embedding.blocks and", "if False and")),
    part("background in the fields", "switches",
         ("models/sparse.py", "whiten(whitened_residuals", "whiten(0 * whitened_residuals")),
    part("draws of the background", "deceptive", ("models/sparse.py", DRAW, f"(0 * each for each in {DRAW})")),
    part("the samplers' long moves", "switches",
         ("../../estimators/spike_slab.py", "range(size // 2)", "range(0)"),
         ("../../families/markov_field.py", "min(len(literals), size // 3 + 1)", "0")),
    part("standing back from a limit", "limits", ("proposals/gaussian.py", "if fit.limits else", "if False else")),
    part("width and repeats at a noisy limit", "limits",
         ("proposals/gaussian.py", "LEVELLING = 4.0", "LEVELLING = 0.0"), ("proposals/gaussian.py", "haze**2", "0")),
    part("the probit scale", "chance", ("noise/binary.py", "if len(levels) == 2 and", "if False and")),
    part("candidates on the limits", "mixed limits", ("proposals/candidates.py", "if fit.limits:", "if False:")),
    part("prices and swaps", "knapsacks",
         ("proposals/prices.py", "np.r_[1, prices]", "np.r_[1, 0 * prices]"),
         ("proposals/field.py", "if len(prices):", "if False:")),
    part("chosen runs", "knapsacks", ("proposals/field.py", "int(count * share)", "0")),
    part("the scale of the noise", "tail", ("fit.py", "SCALES = 0.25, 8.0", "SCALES = 1.0, 1.0")),
    part("disasters", "ruin", ("noise/disasters.py", "if cliffs.any()", "if False")),
]  # fmt: skip
