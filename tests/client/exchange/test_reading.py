"""Files as people really save them give the right results, or a message that names the place."""

import json
import math
import shlex

import optuna
import pytest

from zonat_client import Bool, Choice, EarlierResult, Failure, Float, Int, InvalidInputError, limits
from zonat_client.exchange.columns import Columns
from zonat_client.exchange.reading import read_results
from zonat_client.spec import StudySpec

SPACE = {"arrival_rate": Float(-1e4, 1e4), "taps": Int(0, 5000), "on": Bool(), "solver": Choice(["cg", "größe"])}
CLEAN = "arrival_rate,taps,on,solver,value\n0.5,3,true,cg,-7.5e-05\n-1234.5,1200,false,größe,2.125\n"
RESULTS = [
    ({"arrival_rate": 0.5, "taps": 3, "on": True, "solver": "cg"}, -7.5e-05),
    ({"arrival_rate": -1234.5, "taps": 1200, "on": False, "solver": "größe"}, 2.125),
]
HEADER, FIRST, SECOND = CLEAN.splitlines()
FLAT = [{**params, "value": value} for params, value in RESULTS]
X = {"x": Float(-1e7, 1e7)}


def reading_of(data, space=X, named=None, decimal=None, encoding=None, **study):
    columns = Columns(StudySpec(name="demo", parameters=space, budget=10, **study), named or {})
    return read_results(data if isinstance(data, bytes) else data.encode(), columns, decimal, encoding)


def read(data, space=X, **options):
    return [(result.params, result.value) for result in reading_of(data, space, **options).results]


def numbers(data, **options):
    return [(params["x"], value) for params, value in read(data, **options)]


SAVED = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": f'{HEADER}\n"0,5",3,true,cg,"-7,5E-05"\n"-1.234,5",1200,false,größe,"2,125"',
    "thousands": f'{HEADER}\n{FIRST}\n"\N{MINUS SIGN}1,234.5",1\N{NO-BREAK SPACE}200,false,größe,2.125',
    "pipes": CLEAN.replace(",", " | "),
    "spaces": "# " + CLEAN.replace(",", "   "),
    "spaces, as pandas numbers rows": f" {HEADER}\n0,{FIRST}\n1,{SECOND}\n".replace(",", " "),
    "tabs, as R numbers rows": f'{HEADER}\n"1",{FIRST}\n"2",{SECOND}\n'.replace(",", "\t"),
    "spaces and other columns": f"{HEADER} of the runs in May\nrun,{HEADER}\n7,{FIRST}\n3,{SECOND}".replace(",", "  "),
    "ray tune": CLEAN.replace("arrival_rate,taps", "config/arrival_rate,config/taps"),
    "ray tune's json": "\n".join(json.dumps({"value": value, "config": params}) for params, value in RESULTS),
    "titles": f'sep=,\nThe value of 5" taps, by solver\n"Runs,,\n,,,,\n\n{CLEAN}',
    "empty rows": f"\n{HEADER}\n\n{FIRST}\n,,,,\n  \n{SECOND}\n\n",
    "comments": f"# runs\n{HEADER}\n{FIRST}\n# 1,1,true,cg,5\n#later\n{SECOND}",
    "letter case": CLEAN.upper().replace("ARRIVAL_RATE", " Arrival Rate "),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "other switches": CLEAN.replace("true", "Yes").replace("false", "0").replace(",3,", ",3.0,"),
    "extra columns": f',{HEADER},"a\nnote",state\n0,{FIRST},"one, two\nthree",Ohio\n1,{SECOND}\n',
    "another order": "\n".join(",".join(reversed(line.split(","))) for line in CLEAN.splitlines()),
    "trailing commas": f"{HEADER}\n{FIRST},,\n{SECOND},\n",
    "joined files": f"{HEADER}\n{FIRST}\n{HEADER}\n{SECOND}\n",
    "prefixed": CLEAN.replace("taps", "params_taps").replace("solver", "params.solver"),
    "bad byte in a note": f"{HEADER},note\n{FIRST},".encode() + b"\xb5\n" + f"{SECOND},".encode(),
    "json lines": "# runs\n" + "\n\n".join(map(json.dumps, FLAT)),
    "nested json": "\r\n".join(json.dumps({"params": p, "Value": v}) for p, v in RESULTS).encode("utf-16"),
    "json list": json.dumps(FLAT, indent=2),
    "json texts": "\n".join(json.dumps({key: str(cell) for key, cell in row.items()}) for row in FLAT),
}


@pytest.mark.parametrize("form", SAVED)
def test_each_form_gives_the_same_results(form):
    assert repr(read(SAVED[form], SPACE)) == repr(RESULTS)


def test_another_encoding_is_asked_for_and_then_read():
    with pytest.raises(InvalidInputError, match=r"row 3, column 'solver'.*--encoding"):
        read(CLEAN.encode("cp1252"), SPACE)
    assert read(CLEAN.encode("cp1252"), SPACE, encoding="cp1252") == RESULTS
    with pytest.raises(InvalidInputError, match="unknown encoding"):
        read(CLEAN, SPACE, encoding="klingon")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,value\n1.234,5", [(1.234, 5)]),
        ("x;value\n1,234;0,5", [(1.234, 0.5)]),
        ("x;value\n1.234;0.5", [(1.234, 0.5)]),
        ("x;value\n1.234;1\n2.345,5;2", [(1234, 1), (2345.5, 2)]),
        ('x,value\n"1,234",1\n"1,234,567",2', [(1234, 1), (1234567, 2)]),
        ("x;value\n1,234;0.5\n0,5;1.234", [(1.234, 0.5), (0.5, 1.234)]),
        ('x,value\n1,"1,500"\n2,"1,250.5"', [(1, 1500), (2, 1250.5)]),
        ('x,value\n1,"1,500"\n2,980.5', [(1, 1500), (2, 980.5)]),
        ('x,value\n"1,500","1,250.5"', [(1500, 1250.5)]),
        ("x;value\n1;-1.500\n2;980,5", [(1, -1500), (2, 980.5)]),
        ("x;value\n1'234.5;1.0D-03", [(1234.5, 0.001)]),
    ],
)
def test_other_cells_decide_between_decimals_and_thousands(text, expected):
    assert numbers(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "x;value\n1,234;5",
        "x;value\n1.234;5",
        "x;value\n1.234;0,5",
        'x,value\n"1,234",0.5',
        "x\tvalue\n1,234\t5",
        "x;value\n1,234;5\n0.5;5",
    ],
)
def test_an_ambiguous_number_is_not_guessed(text):
    with pytest.raises(InvalidInputError, match=r"row 2, column 'x': '1.234' is ambiguous: --decimal point"):
        read(text)


def test_the_user_can_name_the_decimal_mark():
    assert numbers("x;value\n1,234;1.234", decimal=",") == [(1.234, 1234)]
    assert numbers("x;value\n1,234;1.234", decimal=".") == [(1234, 1.234)]
    with pytest.raises(InvalidInputError, match="not a number with a decimal comma"):
        read("x;value\n1.5;1", decimal=",")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("1,2\n3,4", "no header row with the columns 'x', 'value'"),
        ("Runs\nx,loss\n1,2", "row 2: there is no column 'value'; the header has 'x', 'loss'"),
        ("x,value,value\n1,2,3", "both stand for 'value'"),
        ("X,x ,value\n1,2,3", "both stand for 'x'"),
        ("Runs\n\nx,value\n1,2\n\n3 ms,4", "row 6, column 'x': '3 ms' is not a number"),
        ('x,value,note\n1,2,"a\nb"\n5%,4,', r"row 3 \(line 4\), column 'x'"),
        ("x,value\n1_0,2", "row 2, column 'x'"),
        ('x,value\n"1,23,4",2', "row 2, column 'x'"),
        ("x,value\n,2", "row 2, column 'x': is empty"),
        ("x,value\nnan,2", "row 2, column 'x'"),
        ("x,value\n2e7,2", "row 2, column 'x': 20000000.0 is above high"),
        ("x,value\n1,crashed", "row 2, column 'value': 'crashed' is not a number; for a run that failed, write nan"),
        ("x,value\n1,2\n3", "row 3: has 1 cells.*before column 'value'"),
        ("x,value\nNA,2", "row 2, column 'x': 'NA' is not a number"),
        ("x,value,state\nthree,,FAIL", "row 2, column 'x': 'three' is not a number"),
        ("x value\n7 1 2\n3 1 2", "row 2: has 3 cells.*row numbers needs a name"),
        ("x,value\n1,2,5\n2,3,5", "row 2: has 3 cells.*needs quotes"),
        (" x value state\n0 1  FAIL", "row 2"),
        ("x,value\n1,#DIV/0!", "row 2, column 'value'"),
        ("x,value,state\n1,1e9,failed", "the row says that the run failed"),
        ("x,value,seed\n1,2,-1", "row 2, column 'seed'"),
        ("x,value\n1,5,2,5", "row 2: has 4 cells, and the header 2"),
        ("x,value\n1.234,2.5\nend", "^row 3: has 1 cell"),
        ("x,value,note\n1,5,2,", "row 2: has 4 cells, and the header 3"),
        ("x,value,seconds\n1,2,30\n2,30", "row 3: has 2 cells.*before column 'seconds'"),
        ('x,value,note\n1,2,"open\n3,4,\n', "row 2: a cell's quotes"),
        ('{"x": 1, "value": 2}\n\n{"x": 1, "val', "line 3: is not valid JSON"),
        ('{"x": 1, "value": 2}\n{"value": 2}', "line 2, key 'x': is missing"),
        ('[{"x": 1, "value": 2}, {"x": true, "value": 2}]', "line 1, object 2, key 'x': 'True' is not a number"),
        ('{"x": 1, "value": 2, "value": 3}', "both stand for 'value'"),
        ('{"x": 1, "params": {"x": 2}, "value": 3}', "both stand for 'x'"),
        ('{"x": 1, "value": 2}\n7', "line 2: must be an object"),
        pytest.param('{"x": 1, "value": 1' + "0" * 400 + "}", "key 'value'", id="huge"),
        pytest.param('{"x": ' + "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_an_error_names_the_place_and_the_cause(text, message):
    with pytest.raises(InvalidInputError, match=message):
        read(text)


def test_failures_are_not_numbers_and_unfinished_rows_are_not_results():
    text = "x,value,state,failure,message\n1,NaN,,,\n2,-inf,,,\n3,,failed,timeout,slow\n4,,FAIL,,\n"
    reading = reading_of(f"{text}5,,running,,\n6,,refunded,error,typo\n7,0.5,running,,\n8,1,PRUNED,,")
    assert [(result.value, result.failure, result.message) for result in reading.results] == [
        *[(None, Failure.NON_FINITE, "")] * 2,
        (None, Failure.TIMEOUT, "slow"),
        (None, Failure.ERROR, ""),
        (0.5, None, ""),  # filled in by hand
    ]
    assert reading.unfinished == 3


@pytest.mark.parametrize(
    "text",
    [
        "w[1],w[0],value\n2,1,3",
        "W_0,W_1,value\n1,2,3",
        'w,value\n"[1.0, 2.0]",3',
        '{"w": [1, 2], "value": 3}',
        '{"w[0]": 1, "w[1]": 2, "value": 3}',
    ],
)
def test_vectors(text):
    assert read(text, {"w": Float(0, [1, 2], size=2)}) == [({"w": [1.0, 2.0]}, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("w[0],w[1],value\n2,2,3", r"column 'w\[0\]': 2.0 is above high"),
        ("w_1,w_2,value\n1,2,3", "count from 0"),
        ('{"w": [1], "value": 3}', "must be a list of 2"),
    ],
)
def test_bad_vectors(text, message):
    with pytest.raises(InvalidInputError, match=message):
        read(text, {"w": Float(0, [1, 2], size=2)})


def test_names_and_choices_that_differ_only_in_case_are_kept_apart():
    space = {"R": Float(0, 9), "r": Float(0, 9), "Value": Choice(["Ab", "aB", 0.5])}
    assert read('value,r,R,Value\n1,2,3,aB\n1,2,3,"0,50"', space) == [
        ({"R": 3, "r": 2, "Value": "aB"}, 1),
        ({"R": 3, "r": 2, "Value": 0.5}, 1),
    ]
    with pytest.raises(InvalidInputError, match="'AB' could be any of"):
        read("value,r,R,Value\n1,2,3,AB", space)


def test_too_many_rows(monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_ROWS", 2)
    with pytest.raises(InvalidInputError, match="row 4: is past the limit of 2"):
        read("x,value\n1,1\n2,2\n3,3")


def test_a_row_that_starts_like_a_comment_is_never_lost_in_silence():
    space = {"pipe": Choice(["# 4", "# 6"])}
    assert read("pipe,value\n# 4,1\n# # 6,2\n# 6,3", space) == [({"pipe": "# 4"}, 1), ({"pipe": "# 6"}, 3)]
    with pytest.raises(InvalidInputError, match="row 3: starts with #"):
        read("run,x,value\nfirst,1,2\n# 2,3,4")
    assert numbers("run,x,value\n# on Monday, twice, by hand\n#1,1,2\n# 5") == [(1, 2)]
    assert numbers("x,value,note\n# 3,4,5\n1,2") == [(1, 2)]


def read_outputs(text, **options):
    return reading_of(text, goal="minimize cost + lost", **options)


@pytest.mark.parametrize(
    "text",
    [
        "x,cost,lost,wait,note\n1,2.5,1,4,7\n2,nan,0,,broke",
        "Runs\nNote;Lost;X;Cost;wait\n7;TRUE;1;2,5;4\nbroke;false;2;nan;".replace("Note", "note"),
        "params_x,value,user_attrs_cost,user_attrs_lost,wait,note,state\n1,9,2.5,1,4,,COMPLETE\n2,9,nan,0,,a,COMPLETE\n"
        "3,,,,,,RUNNING",
        '{"x": 1, "cost": 2.5, "lost": true, "wait": 4, "note": [1]}\n{"x": 2, "outputs": {"cost": null, "lost": 0}}',
    ],
)
def test_another_tools_file_has_a_column_for_each_output(text):
    reading = read_outputs(text)
    assert repr([dict(sorted(result.value.items())) for result in reading.results]) == (
        "[{'cost': 2.5, 'lost': 1.0, 'wait': 4.0}, {'cost': nan, 'lost': 0.0}]"
    )
    assert (reading.further, reading.ignored) == (["wait"], ["note"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,value,lost\n1,2,3", "no column 'cost'; the header has 'x', 'value', 'lost'"),
        ("x;cost;lost;wait\n1;2;3;1,500", "row 2, column 'wait': '1,500' is ambiguous"),
        ("x,cost,lost\n1,2,5%", "row 2, column 'lost': '5%' is not a number"),
        ("x,cost,Cost,lost\n1,2,3,4", "'cost' and 'Cost' both stand for 'cost'"),
        ("x,cost,lost,issued_at,finished_at\n1,2,0,,", "no column 'lost'"),
        ('{"x": 1, "cost": 2}', "line 1, key 'lost': is missing"),
    ],
)
def test_an_output_that_cannot_be_read_is_named(text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read_outputs(text)


@pytest.mark.parametrize("blank", ["", " ", "NA", "n/a", "#N/A", "<NA>", "null", "None", "-"])
def test_a_run_without_a_value_has_failed(blank):
    failed = EarlierResult({"x": 1}, None, 0, Failure.NON_FINITE)
    assert reading_of(f"value,x,seed\n{blank},1,{blank}").results == [failed]
    assert read_outputs(f"x,cost,lost\n1,{blank},{blank}\n2,{blank},3").results == [
        failed,
        EarlierResult({"x": 2}, {"lost": 3}),  # the server fails it for the output that it lacks
    ]


def test_null_is_a_failed_run():
    assert reading_of('{"x": 1, "value": null}').results == [EarlierResult({"x": 1}, None, 0, Failure.NON_FINITE)]


@pytest.mark.parametrize("form", ["csv", "spaces", "json"])
def test_optunas_trials_that_failed_before_they_had_a_point_are_skipped_and_counted(form):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1) if trial.number else math.sqrt(-1)
        solver = trial.suggest_categorical("solver", ["cg", "None"]) if trial.number > 1 else math.sqrt(-1)
        return x + len(solver) if trial.number > 2 else math.sqrt(-1)

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, n_trials=4, catch=ValueError)
    frame = study.trials_dataframe().round({"value": 3, "params_x": 3})
    text = {
        "csv": frame.to_csv(),
        "spaces": frame[["value", "params_x", "params_solver", "state"]].fillna({"params_solver": "NA"}).to_string(),
        "json": frame.to_json(orient="records", date_format="iso"),
    }[form]
    reading = reading_of(text, {"x": Float(0, 1), "solver": Choice(["cg", "None"])})
    assert [(result.params["x"], result.value, result.failure) for result in reading.results] == [
        (frame["params_x"][2], None, Failure.ERROR),
        (frame["params_x"][3], frame["value"][3], None),
    ]
    assert reading.unfinished == 2


@pytest.mark.parametrize(
    ("text", "name", "column"),
    [
        ("x,loss\n1,2", "value", "loss"),
        ("x loss\n1 2", "value", "loss"),
        ("number,value_loss,params_x,state\n0,2,1,COMPLETE", "value", "value_loss"),
        ("loss,config/x\n2,1", "value", "loss"),
        ("Runs\nWidth (m);value\n1;2", "x", "Width (m)"),
        ('{"config": {"x": 1}, "loss": 2}', "value", "loss"),
        ('{"width": 1, "value": 2}', "x", "width"),
    ],
)
def test_the_message_shows_the_option_that_names_a_column(text, name, column):
    with pytest.raises(InvalidInputError) as refusal:
        read(text)
    assert shlex.split(str(refusal.value).partition("as in")[2]) == ["--column", f"{name}={column}"]
    assert numbers(text, named={name: column}) == [(1, 2)]


def test_a_named_column_takes_the_place_of_any_other():
    assert numbers("x,value,loss,X\n9,8,2,1", named={"value": "loss", "x": "X"}) == [(1, 2)]
    assert numbers("x,value\n2,1", named={"value": "x", "x": "value"}) == [(1, 2)]
    (result,) = read_outputs("x,a,lost,cost,rng\n1,2,3,4,5", named={"cost": "a", "seed": "rng"}).results
    assert result == EarlierResult({"x": 1}, {"cost": 2, "lost": 3}, 5)


@pytest.mark.parametrize(
    ("text", "named", "message"),
    [
        ("a,b\n1,2", {}, "no header row.*--column value=COLUMN"),
        ("x,loss,time\n1,2,3", {}, "--column value=COLUMN"),
        ("x,value\n1,2", {"value": "los"}, "no column 'value'.*--column value=los names none"),
        ("x,value\n1,2", {"seed": "rng"}, "no column 'seed'.*--column seed=rng names none"),
        ('{"x": 1, "value": 2}', {"value": "los"}, "--column value=los names none"),
        ("x,value\n1,2", {"loss": "value"}, "'loss' is none of 'value'"),
    ],
)
def test_a_column_is_not_guessed(text, named, message):
    with pytest.raises(InvalidInputError, match=message):
        read(text, named=named)


def test_a_study_with_scenarios_needs_one_in_each_row():
    reading = reading_of("x,Scenario,value\n1,WINTER,2\n1,2.0,3", scenarios=["winter", 2])
    assert repr([(result.params, result.scenario) for result in reading.results]) == (
        "[({'x': 1.0}, 'winter'), ({'x': 1.0}, 2)]"
    )
    for text, message in [
        ("x,value,season\n1,2,winter", "--column scenario=season"),
        ("x,value,scenario\n1,2,May", "row 2, column 'scenario': 'May' is not one of"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            read(text, scenarios=["winter", 2])
    assert reading_of("x,value,scenario\n1,2,May").ignored == ["scenario"]


def test_too_many_rows_are_refused_before_any_is_converted(monkeypatch):
    monkeypatch.setattr(limits, "IMPORT_ROWS", 2)
    assert len(read("Runs\nx,value\n\n1,1\n2,2\n")) == 2
    for text in ("x,value\n" + "bad,1\n" * 3, '{"x": "bad"}\n' * 3):
        with pytest.raises(InvalidInputError, match="is past the limit of 2"):
            read(text)
