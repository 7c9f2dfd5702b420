import pytest

from tests.client.objectives.support import write_model, write_study
from zonat_client import Choice, Float, InvalidInputError
from zonat_client.study_file import FILE_BYTES, read_study_file

HEAD = 'name = "demo"\nbudget = 40\n'
PARAMETERS = "[parameters]\nx = { low = 0, high = 1 }\n"
STUDY = HEAD + PARAMETERS
COMMAND = STUDY + '[objective]\ncommand = ["echo", "{{x}}"]\n'


def read(folder, text, **options):
    (folder / "study.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_study_file(folder / "study.toml", **options)


def fingerprint(path):
    return read_study_file(path, to_run=True).spec.objective


def changed(before, after):
    return {part for part in before | after if before.get(part) != after.get(part)}


def test_every_table_is_read(tmp_path):
    study = read(
        tmp_path,
        """
        name = "lowpass"
        goal = "maximize"
        budget = 6e2
        method = "natural-gradient"
        seed = 1
        options = { estimator = "ridge" }
        workers = { count = 8, gpus = 0.5, resources = { licence = 1 } }
        objective = { command = ["echo", "{{r1}}", 4, "{{solver}}"], timeout = 60 }
        [parameters]
        r1 = { low = 1e3, high = 1e5, log = true }
        solver = { choices = ["cg", "gmres"] }
        """,
    )
    spec = study.spec
    assert (spec.name, spec.goal, spec.budget, spec.seed) == ("lowpass", "maximize", 600, 1)
    assert (spec.method, spec.options) == ("natural-gradient", {"estimator": "ridge"})
    assert spec.parameters == {"r1": Float(1e3, 1e5, log=True), "solver": Choice(["cg", "gmres"])}
    assert (study.objective.arguments, study.objective.timeout) == (("echo", "{{r1}}", "4", "{{solver}}"), 60)
    assert (study.workers.count, study.workers.needs()) == (8, {"CPU": 1, "GPU": 0.5, "licence": 1})


def test_goals_scenarios_confirm_and_keep_are_read(tmp_path):
    top = "goal = ['minimize a', 'maximize b']\nscenarios = ['winter', 2]\nconfirm = 2e1\n"
    text = top + COMMAND.replace('"{{x}}"', '"{{x}}", "{{scenario}}"')
    study = read(tmp_path, text + "keep = '*.csv'")
    spec = study.spec
    assert (spec.goals, spec.scenarios, spec.confirm) == (("minimize a", "maximize b"), ("winter", 2), 20)
    assert (study.objective.keep, study.objective.has_scenarios) == (("*.csv",), True)
    assert read(tmp_path, text).spec == spec  # what is kept is no part of the problem


@pytest.mark.parametrize(
    ("parameter", "warned"),
    [
        ("type = 'int', low = 16, high = 512, step = 16", True),
        ("type = 'int', low = 1, high = 100, step = 10", True),
        ("low = 0, high = 0.7, step = 0.1", True),
        ("type = 'int', low = 16, high = 512, every = 16, step = 64", False),
        ("type = 'int', low = 0, high = 20, step = 1", False),
        ("low = 0, start = 5, step = 2", False),
        ("low = 0, high = 1, step = 0.3", False),
    ],
)
def test_a_step_that_looks_like_a_grid_is_explained(tmp_path, caplog, parameter, warned):
    read(tmp_path, STUDY + f"batch = {{ {parameter} }}")
    assert ("'batch': `step` is the distance" in caplog.text and "`every`" in caplog.text) == warned


def test_a_file_saved_on_windows_is_the_same_study(tmp_path):
    assert read(tmp_path, "\ufeff" + COMMAND.replace("\n", "\r\n")) == read(tmp_path, COMMAND)


def test_only_a_worker_needs_the_objective(tmp_path):
    for text in (STUDY, STUDY + '[objective]\npython = "elsewhere.py:f"'):
        study = read(tmp_path, text)
        assert (study.objective, study.spec.objective) == (None, {})
        with pytest.raises(InvalidInputError, match="objective"):
            read(tmp_path, text, to_run=True)


LIMIT = 'constraints = ["late <= 0.05"]\n'
SOMETIMES = COMMAND.replace("high = 1 }", "high = 1, when = { on = true } }\non = { type = 'bool' }")
MISTAKES = {
    r"goal: is under \[parameters\]": STUDY + "goal = ['minimize a', 'maximize b']",
    r"scenarios: is under \[objective\]": COMMAND + "scenarios = ['winter']",
    r"confirm: is under \[parameters\]": STUDY + "confirm = 20",
    r"keep: goes under \[objective\]": "keep = ['*.csv']\n" + COMMAND,
    "objective.keep: .* is outside": COMMAND + "keep = '../a'",
    "objective.command: .*scenario": "scenarios = ['winter', 'summer']\n" + COMMAND,
    r"constraints: is under \[objective\]; move it above": COMMAND + LIMIT,
    r"constraints: is under \[parameters\]": STUDY + LIMIT,
    r"constraints: is under \[objective.pattern\]": COMMAND + "[objective.pattern]\nconstraints = 'late <= 1'",
    r"goal: is under \[options\]": COMMAND + "[options]\ngoal = 'maximize'",
    "constraints: must be a list, not a table": COMMAND + "[constraints]\nlate = 0.05",
    "constraints: write an equality as ==": "constraints = ['x = 1']\n" + COMMAND,
    "needs the output 'late'.*did you mean 'lat'": LIMIT + COMMAND + "pattern = { value = 'v', lat = 'l' }",
    "objective.pattern.cost: must have one group": COMMAND + "pattern = { cost = '(a)(b)' }",
    "a name with a dot goes in quotes": COMMAND + "pattern = { queue.mean = 'a' }",
    "objective.pattern: must be a regular expression, or a table": COMMAND + "pattern = ['a']",
    "objective.command: 'x' has a `when`.*whole argument": SOMETIMES.replace("{{x}}", "sim {{x}}"),
    "objective.command: the program cannot be left out": SOMETIMES.replace('"echo", ', ""),
    "objective.template: 'x' has a `when`.*leave out the line": SOMETIMES + "template = 'study.toml'",
    "budjet: unknown key": "budjet = 3\n" + COMMAND,
    "budget: is missing": COMMAND.replace("budget = 40", ""),
    "parameters.x: hihg: unknown key": COMMAND.replace("high", "hihg"),
    "parameters.seed: templates and exports use this name": HEAD + "parameters.seed = { start = 1 }",
    "objective.timeut: unknown key": COMMAND + "timeut = 3",
    "objective.timeout: must be greater than 0": COMMAND + "timeout = 0",
    "objective.timeout: must be a valid number": COMMAND + 'timeout = "1m"',
    "objective: needs either python or command": COMMAND + 'python = "m.py:f"',
    "objective: must be a table": 'objective = "m.py:f"\n' + STUDY,
    "objective.python: must be like": STUDY + '[objective]\npython = "model.py"',
    "objective.python: there is no file 'm.py'": STUDY + '[objective]\npython = "m.py:f"',
    "objective.pattern: goes with command": STUDY + '[objective]\npython = "m.py:f"\npattern = "a"',
    "objective.command: must be a list of arguments": STUDY + '[objective]\ncommand = "sim {{x}}"',
    "objective.command: '{{X}}' is not a parameter.*did you mean {{x}}": COMMAND.replace("{{x}}", "{{X}}"),
    "objective.command: {{input}} .* no template": COMMAND.replace("{{x}}", "{{input}}"),
    "objective.template: there is no file": COMMAND + 'template = "in.cir"',
    "objective.pattern: is not a regular expression": COMMAND + 'pattern = "("',
    "objective.pattern: must have one group": COMMAND + 'pattern = "(a)(b)"',
    "objective.result: must be inside": COMMAND + 'result = "../out"',
    "objective.files: nothing .* matches": COMMAND + 'files = ["*.csv"]',
    "workers.count: must be greater": COMMAND + "[workers]\ncount = 0",
    "workers.cpus: must be a whole number, or a share": COMMAND + "[workers]\ncpus = 1.5",
    "workers.gpu: unknown key": COMMAND + "[workers]\ngpu = 1",
    "not valid TOML.*line 4.*low = 0,5": COMMAND.replace("low = 0", "low = 0,5"),
    "line 1 is not UTF-8": COMMAND.encode("utf-16"),
    "larger than the limit": COMMAND + "#" * FILE_BYTES,
    "nested too deeply$": "a = " + "[" * 100_000,
    "nested too deeply": "a" + ".a" * 500_000 + " = 1",
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named(tmp_path, cause):
    with pytest.raises(InvalidInputError, match=f"study.toml: .*{cause}"):
        read(tmp_path, MISTAKES[cause], to_run=True)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInputError, match=r"absent\.toml.*No such file"):
        read_study_file(tmp_path / "absent.toml")


def test_a_parameter_that_the_command_never_sees_is_pointed_out(tmp_path, caplog):
    read(tmp_path, COMMAND.replace("{{x}}", "1"))
    assert "uses 'x'" in caplog.text


def test_the_fingerprint_follows_imports_and_listed_files_and_runs_no_code(tmp_path):
    files = {"helper.py": "from lib import deep", "lib/deep.py": "", "other.py": "", "data/a.csv": "", "data/a.log": ""}
    objective = {"files": ["data"], "ignore": ["*.log"]}
    path = write_model(tmp_path, "import helper, numpy; raise SystemExit", files, objective)
    before = fingerprint(path)
    assert set(before) == {"function", "file model.py", "file helper.py", "file lib/deep.py", "file data/a.csv"}
    (tmp_path / "lib/deep.py").write_text("RATE = 2")
    assert changed(before, fingerprint(path)) == {"file lib/deep.py"}


def test_the_fingerprint_covers_a_command_and_the_files_it_names_but_not_how_it_is_run(tmp_path):
    files = {"sim.py": "import helper", "helper.py": "", "a.ini": "", "run.log": "", "in.txt": "{{x}}"}
    objective = {"command": ["python3", "./sim.py", "--config=a.ini", "run.log"], "template": "in.txt"}
    before = fingerprint(write_study(tmp_path / "a", objective, files))
    assert set(before) == {"command", "file sim.py", "file helper.py", "file a.ini", "file in.txt"}
    moved = write_study(tmp_path / "b", objective | {"timeout": 5}, files, top="budget = 99", workers="count = 2")
    assert fingerprint(moved) == before
    assert changed(before, fingerprint(write_study(tmp_path / "a", objective | {"pattern": "(.)"}))) == {"pattern"}


def test_the_fingerprint_of_a_command_is_that_of_format_1_and_ignores_the_order_of_patterns(tmp_path):
    def parts(pattern):
        return read(tmp_path, f"{COMMAND}result = 'out'\npattern = {pattern}").spec.objective

    assert parts("'a(.)'") == {
        "command": "e561336f9eb8a798d7c951551851060e",
        "pattern": "fb42a5ae82545c78b4dec936480ad9ae",
        "result": "1f3055ba62bd8a1dfab19f5f663c71d9",
    }
    assert parts("{ value = 'a', b = 'b' }") == parts("{ b = 'b', value = 'a' }") != parts("{ value = 'b', b = 'a' }")
