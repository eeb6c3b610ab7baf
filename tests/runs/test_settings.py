"""A parameter is obeyed, refused, or said to be unused."""

import pytest

from pulse_utils import PulseError
from pulse_utils.agent import prompts
from pulse_utils.runs import Experiment, Run, predict, setup
from pulse_utils.runs.live.serve import toolbox_to_serve
from pulse_utils.study import save_study
from tests.support.studies import changed

AT = "2025-01-05T12:00"
CONTROL = "condition: mine\nsensing: true\ndiary: true\nagentic: true\n"


@pytest.fixture(scope="module")
def serve(cohort, tmp_path_factory):
    save_study(cohort, folder := tmp_path_factory.mktemp("study"))
    return lambda **parameters: toolbox_to_serve(str(folder), "P001", AT, parameters)[0]


@pytest.mark.parametrize("parameters", [{"own_history": "none"}, {"condition": "no_history"}])
def test_serve_withholds_the_persons_history(serve, parameters):
    assert serve().call("get_receptivity_history").findings.items
    assert "withheld" in serve(**parameters).call("get_receptivity_history").text


def test_serve_obeys_the_other_switches_and_names_what_it_does_not_use(serve):
    assert "find_peer_cases" not in serve(peers=False).names
    assert serve(tools="query_sensing").names == ["query_sensing"]
    assert list(serve(streams="screen").call("get_daily_summary").findings.days[0].streams) == ["screen"]
    assert serve(diary=False).call("find_peer_cases").findings.search_mode == "sensing"
    assert "there are none" in serve(min_surveys=99).call("find_peer_cases").text
    with pytest.warns(UserWarning, match="pulse serve does not use folds, memory"):
        serve(folds=2, memory=False)


def test_serve_obeys_the_file_of_the_default_condition(serve, tmp_path):
    assert serve().scope.peers.quoted
    (tmp_path / "params/conditions").mkdir(parents=True)
    (tmp_path / "params/conditions/auto_multi.yaml").write_text(
        CONTROL.replace("mine", "auto_multi") + "peer_diaries: false"
    )
    assert not serve().scope.peers.quoted


@pytest.fixture
def control(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params/controls").mkdir(parents=True)
    return lambda more: (tmp_path / "params/controls/mine.yaml").write_text(CONTROL + more)


def test_a_controls_own_parameters_hold_for_its_run_and_it_can_still_be_compared(experiment, control):
    control("max_turns: 1")
    both = experiment(max_surveys=1)
    turns = {name: {len(record.steps) for record in both.run(name).records()} for name in ("mine", "auto_multi")}
    assert turns == {"mine": {1}, "auto_multi": {2}}
    assert set(both.predictions(["mine", "auto_multi"])["system"]) == {"mine", "auto_multi"}


@pytest.mark.parametrize(
    ("more", "message"),
    [("max_turn: 1", "mine.yaml: .* Did you mean max_turns"), ("memroy: false", "mine.yaml: .* Did you mean memory")],
)
def test_a_misspelt_key_of_a_controls_file_is_refused(experiment, control, more, message):
    control(more)
    with pytest.raises(PulseError, match=message):
        experiment().run("mine")


def test_one_rule_goes_from_the_default_to_the_folder_to_the_conditions_file_to_what_is_given(experiment, control):
    def seed_of(condition, **parameters):
        run_name = f"{condition}_{len(parameters)}"
        return experiment(max_surveys=1, run_name=run_name, **parameters).run(condition).manifest.settings["seed"]

    control("seed: 2\nstate_rule: median")
    assert experiment().settings.seed == 0
    experiment(seed=1, max_surveys=1).run()
    assert [seed_of("callm"), seed_of("mine"), seed_of("mine", seed=3)] == [1, 2, 3]
    assert "median" in next(Run("runs/mine_0").records()).system_prompt
    assert experiment().settings.seed == 1


@pytest.mark.parametrize("more", ["dry_run: false", ""])
def test_no_file_turns_a_dry_run_into_a_real_one(experiment, control, server, more):
    control(more)
    with pytest.raises(PulseError, match="dry_run is set"):
        experiment(dry_run=True).run("mine")
    assert not server.requests


def test_predict_keeps_to_a_budget(cohort, server):
    with pytest.raises(PulseError, match=r"reached max_cost_usd .* Raise it\.$"):
        predict(cohort, "P001", AT, max_cost_usd=0.001, price_input=1, price_output=1, **server.settings)
    assert len(server.requests) == 1


def test_predict_names_a_control_and_what_it_does_not_use(cohort, server):
    with pytest.warns(UserWarning, match="predict does not use folds"):
        found = predict(cohort, "P001", AT, condition="no_history", folds=2, **server.settings)
    assert (found.condition, found.switches) == ("no_history", {"diary": False})
    found = predict(cohort, "P001", AT, peers=False, **server.settings)
    assert (found.condition, found.switches) == ("auto_sense", {"peers": False})


def test_an_address_with_no_model_is_pointed_out(cohort, server, tmp_path):
    with pytest.warns(UserWarning, match="The offline model does not use base_url"):
        predict(changed(cohort, sensing={}), "P001", AT, base_url=server.url, output_dir=tmp_path)


def test_a_finished_run_opens_with_a_warning_once_a_prompt_is_edited(experiment, server, monkeypatch):
    before, n_requests = experiment().run().predictions(), len(server.requests)
    monkeypatch.setattr(setup, "prompts_digest", lambda: prompts.prompts_digest() + "edited")
    for read in (lambda: experiment().run().predictions(), lambda: experiment().predictions(["callm"])):
        with pytest.warns(UserWarning, match="shows its stored results.* the prompts changed"):
            assert read().equals(before)
    assert len(server.requests) == n_requests


def test_without_diaries_the_conditions_that_read_one_run_only_by_name(cohort, tmp_path):
    study = changed(cohort, surveys=cohort.surveys.assign(diary=""), sensing={})
    experiment = Experiment(study, max_surveys=1, output_dir=tmp_path)
    assert set(experiment.predictions()["system"]) == {"struct_sense", "auto_sense"}
    experiment.run("callm")
    assert set(experiment.predictions()["system"]) == {"struct_sense", "auto_sense", "callm"}


@pytest.mark.parametrize("named", [{"n_evaluated": 3}, {"folds": 2}])
def test_a_folder_that_has_runs_keeps_its_split(cohort, server, named):
    settings = server.settings | {"output_dir": "out", "max_surveys": 1}
    by_default = Experiment(cohort, **settings).split
    first = Experiment(cohort, **settings, **named)
    first.run("callm", progress=False)
    assert len(by_default) == 5
    assert Experiment(cohort, **settings).split == Experiment(cohort, output_dir="out").split == first.split
