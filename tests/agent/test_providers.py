"""The contract that every provider keeps, through its maker's SDK and a scripted server on loopback."""

import json
import threading

import pytest

from pulse_utils import PulseError
from pulse_utils.models.backend import PROVIDERS
from pulse_utils.project import SHIPPED
from pulse_utils.runs import Experiment
from pulse_utils.study import save_study
from pulse_utils.study.reading import read_yaml
from tests.support.messages_server import MODEL, SUBMIT, broken, call, error, investigate, reply, submit, text, thinking
from tests.support.processes import running
from tests.support.provider_servers import (
    REGION,
    SERVERS,
    Bedrock,
    ChatCompletions,
    Foundry,
    Gemini,
    Ollama,
    ProviderServer,
    Responses,
    Vertex,
)
from tests.support.runs import contents

KEY = "dummy-key"


@pytest.fixture(params=SERVERS, ids=lambda kind: kind.provider)
def server(request):
    with request.param() as running:
        yield running
    assert not running.rejected, "the real API would have rejected these requests"


def only(*kinds):
    return pytest.mark.parametrize("server", kinds, indirect=True, ids=lambda kind: kind.provider)


# Ollama has no refusals, and parses a call's arguments itself.
but_ollama = only(*(kind for kind in SERVERS if kind is not Ollama))


def results_in(request):
    return [block["content"] for block in request["messages"][-1]["content"] if block["type"] == "tool_result"]


def with_thoughts(request):
    return reply(thinking("Hm."), *investigate(request)["content"])


def test_there_is_a_server_for_every_provider():
    assert [kind.provider for kind in SERVERS] == list(PROVIDERS)


def test_tools_are_called_and_the_record_says_who_answered_and_what_it_used(ask, server):
    server.policy = lambda request: with_thoughts(request) | {"model": "as-the-server-names-it"}
    (record,) = ask()
    assert (record.status, len(record.calls), any(made.is_error for made in record.calls)) == ("ok", 8, False)
    assert results_in(server.turns[1]) == [made.result for made in record.calls]
    assert [step.thinking for step in record.steps] == ["Hm.", "Hm."]
    assert record.reflection.text.startswith("Note")
    three_requests = {"input_tokens": 300, "cache_read_tokens": 3000, "cache_write_tokens": 150, "output_tokens": 30}
    if server.provider == "ollama":  # It does not say what it had cached.
        three_requests |= {"input_tokens": 3450, "cache_read_tokens": 0, "cache_write_tokens": 0}
    assert record.usage.model_dump() == {"requests": 3, **three_requests}
    sources = {(one.provider, one.host, one.model) for one in [*record.steps, record.reflection]}
    assert sources == {(server.provider, server.url.removeprefix("http://"), "as-the-server-names-it")}


def test_an_invalid_answer_and_a_reply_without_a_call_are_repaired(ask, server):
    server.script = [reply(submit(pa=31)), reply(text("They are fine.")), reply(submit(pa=12))]
    (record,) = ask()
    assert "pa is 31" in results_in(server.turns[1])[0]
    assert SUBMIT in server.turns[2]["messages"][-1]["content"][0]["text"]
    assert (record.status, record.answer.scores["pa"]) == ("ok", 12)


@but_ollama
@pytest.mark.parametrize(("arguments", "stop"), [('{"days_ago": ', "max_tokens"), ("[1]", None)])
def test_broken_arguments_are_not_run_and_the_model_is_told(ask, server, arguments, stop):
    server.script = [reply(call("get_daily_summary"), call("find_similar_days") | {"input": arguments}, stop=stop)]
    (record,) = ask()
    assert [result.startswith("Not run") for result in results_in(server.turns[1])] == [False, True]
    assert record.status == "ok"


@but_ollama
def test_a_refusal_fails_one_survey_with_its_category_and_explanation(ask, server):
    server.script = [reply(stop="refusal") | {"stop_details": {"category": "content_filter", "explanation": "No."}}]
    refused, answered = ask(max_surveys=2)
    assert (refused.failure, answered.status) == ("refusal: content_filter: No.", "ok")


def test_a_prompt_that_is_too_long_fails_one_survey_and_is_not_sent_again(ask, server):
    server.script = [server.too_long]
    assert [record.status for record in ask("callm", max_surveys=2)] == ["context_window", "ok"]
    assert len(server.turns) == 2


def test_a_rate_limit_is_waited_out_and_one_that_lasts_names_the_request(ask, server):
    server.script = [error(429, "Slow down")] * 2
    (record,) = ask("callm")
    assert (record.status, record.usage.requests, len(server.turns)) == ("ok", 2, 3)
    server.policy = lambda _: error(429, "Slow down")
    with pytest.raises(PulseError, match=r"at 127.0.0.1:\d+: Slow down \(request id req_6\)\. That was try 2"):
        ask("callm", max_retries=1)


def test_a_reply_with_no_usage_is_counted_at_an_estimate(ask, server):
    server.script = [reply(submit()) | {"usage": None}]
    (step,) = ask("callm")[0].steps
    assert step.usage_is_estimated
    assert step.usage.input_tokens == pytest.approx(len(json.dumps(server.sent[0])) / 4, rel=0.05)
    assert step.usage.output_tokens > 50


def test_effort_is_sent_only_when_it_is_set(ask, server):
    ask("callm")
    ask("callm", effort="low")
    assert [server.effort_in(request) for request in server.sent] == [None, None, "low", "low"]


def test_no_key_address_or_header_is_taken_from_the_environment_unasked(ask, server, monkeypatch):
    secrets = """ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN ANTHROPIC_FOUNDRY_API_KEY ANTHROPIC_FOUNDRY_RESOURCE
        ANTHROPIC_VERTEX_PROJECT_ID AWS_BEARER_TOKEN_BEDROCK AWS_REGION CLOUD_ML_REGION AZURE_OPENAI_API_KEY
        OPENAI_API_KEY OPENAI_ADMIN_KEY OPENAI_ORG_ID OPENAI_PROJECT_ID"""
    for name in secrets.split():
        monkeypatch.setenv(name, "dummy-secret")
    for maker in ("ANTHROPIC", "OPENAI"):
        monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "X-Gateway: dummy-secret")
    # These lead back to the scripted server, by a path that it would reject.
    for name in ("ANTHROPIC", "ANTHROPIC_BEDROCK", "ANTHROPIC_VERTEX", "ANTHROPIC_FOUNDRY", "OPENAI"):
        monkeypatch.setenv(f"{name}_BASE_URL", f"{server.url}/elsewhere")
    monkeypatch.setenv("HTTP_PROXY", server.url)
    monkeypatch.setenv("NO_PROXY", "")
    assert ask("callm")[0].status == "ok"
    assert "dummy-secret" not in str(server.headers)


def test_a_named_key_is_sent_and_is_in_no_file_and_no_error(ask, server, monkeypatch, tmp_path):
    with pytest.raises(PulseError, match="variable LAB_KEY is not set"):
        ask("callm", api_key_env="LAB_KEY")
    monkeypatch.setenv("LAB_KEY", KEY)
    ask("callm", api_key_env="LAB_KEY")
    assert [KEY in str(headers) for headers in server.headers] == [True, True]
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file())
    server.script = [error(401, f"invalid key {KEY}")]
    with pytest.raises(PulseError, match=r"invalid key \[key\].* Check the key"):
        ask("callm", api_key_env="LAB_KEY")


def test_a_killed_run_resumes_and_repeats_only_the_request_in_flight(cohort, server, tmp_path):
    save_study(cohort, tmp_path / "study")
    parameters = server.settings | {"study": str(tmp_path / "study"), "participants": "P001", "peers": False}
    parameters |= {"min_surveys": 1, "max_surveys": 2}
    server.policy = with_thoughts
    unbroken = Experiment(**parameters, output_dir=tmp_path / "unbroken").run(progress=False)
    reached, killed = threading.Event(), threading.Event()

    def hanging(request):
        if len(server.requests) == 6 + 5:  # the second survey's second turn, which must send its thinking back
            reached.set()
            killed.wait(60)
        return with_thoughts(request)

    server.policy, parameters["output_dir"] = hanging, str(tmp_path)
    code = f"from pulse_utils.runs import Experiment; Experiment(**{parameters!r}).run()"
    with running(code, tmp_path):
        has_reached = reached.wait(120)
    killed.set()
    assert has_reached
    assert contents(Experiment(**parameters).run(progress=False)) == contents(unbroken)
    assert len(server.requests) == 6 + 6 + 1


@only(Bedrock)
def test_bedrock_signs_its_requests_with_the_keys_of_aws(ask, server, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "DUMMYID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    ask("callm")
    signature = server.headers[0]["authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256 Credential=DUMMYID/") and f"/{REGION}/bedrock/" in signature
    assert "dummy-secret" not in str(server.headers)


@only(Bedrock, Vertex)
def test_a_cloud_caches_a_conversation_by_a_mark_on_its_last_block_and_needs_its_region(ask, server):
    ask()
    for request in server.sent[:2]:
        assert json.dumps(request["messages"]).count("cache_control") == 1
        assert "cache_control" in request["messages"][-1]["content"][-1]
    with pytest.raises(PulseError, match=f"region: {server.provider} needs it"):
        ask(region=None)


@only(Ollama)
def test_ollama_reads_a_long_conversation_whole_or_the_survey_fails(ask, server):
    assert ask()[0].status == "ok"
    assert len(json.dumps(server.sent[1])) / 4 > 4096
    server.longest_context = 4096
    with pytest.warns(UserWarning, match="context_window"):
        assert ask(base_url=f"{server.url}/v1/")[0].status == "context_window"
    assert server.cut == 0


@only(Ollama)
@pytest.mark.parametrize(("provider", "path"), [("openai", "/v1"), ("responses", "/v1"), ("anthropic", "")])
def test_ollama_is_refused_through_the_apis_that_cut_in_silence(ask, server, tmp_path, provider, path):
    with pytest.raises(PulseError, match=r"is Ollama.* params/models/ollama.yaml"):
        ask(provider=provider, base_url=server.url + path)
    assert len(server.sent) <= 1 and not list(tmp_path.glob("*/runs/*/records/*"))


@only(Ollama)
def test_an_ollama_that_cannot_be_told_not_to_cut_is_refused(ask, server):
    server.pages["/api/version"] = {"version": "0.9.6"}
    with pytest.raises(PulseError, match=r"Ollama 0.9.6.* Update"):
        ask()
    assert not server.sent


@only(Gemini)
def test_geminis_signatures_go_back_and_its_errors_are_shown(ask, server):
    (record,) = ask()
    assert (record.status, len(record.steps)) == ("ok", 2)
    server.script = [error(404, "models/gemini-0 is not found")]
    with pytest.raises(PulseError, match=r"\d: models/gemini-0 is not found \("):
        ask()


@only(ProviderServer, ChatCompletions)
@pytest.mark.parametrize(
    "body",
    [
        b"No such deployment",
        b'"No such deployment"',
        b'{"detail": "No such deployment"}',
        b'{"error": "No such deployment"}',
        b'{"error": "Not Found", "message": "No such deployment"}',
        b'[{"error": {"code": 404, "message": "No such deployment"}}]',
    ],
)
def test_an_error_gives_the_servers_words_whatever_its_shape(ask, server, body):
    server.script = [error(404, body)]
    with pytest.raises(PulseError, match=r"\d: No such deployment \(request id"):
        ask("callm")


@pytest.mark.parametrize(
    ("server", "code"),
    [(Responses, "insufficient_quota"), (ProviderServer, "enforced_spend_limit_reached")],
    indirect=["server"],
)
def test_an_empty_account_is_told_by_its_code_and_stops_at_once(ask, server, code):
    server.policy = lambda _: error(429, "Please check your plan.", code=code)
    with pytest.raises(PulseError, match=r"Please check your plan.* Add credit"):
        ask("callm")
    assert len(server.sent) == 1


@only(ChatCompletions, Responses)
def test_a_content_filter_is_a_refusal_and_its_prompt_is_counted(ask, server):
    server.script = [error(400, "The prompt was filtered.", code="content_filter")]
    refused, answered = ask("callm", max_surveys=2)
    assert (refused.failure, answered.status) == ("refusal: content_filter: The prompt was filtered.", "ok")
    assert refused.usage.input_tokens == pytest.approx(len(json.dumps(server.sent[0])) / 4, rel=0.05)
    assert len(server.turns) == 2


@only(Gemini)
def test_a_filtered_reply_with_no_message_is_a_refusal(ask, server):
    server.script = [broken(b'{"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}')]
    assert ask("callm", max_surveys=2)[0].failure == "refusal: content_filter: PROHIBITED_CONTENT"


@only(Responses)
def test_responses_caches_the_instructions_across_surveys_and_nothing_that_is_read_once(ask, server):
    ask(max_surveys=2)
    assert (len(server.marked), len(set(server.marked))) == (4, 1)
    assert not any("prompt_cache_options" in request for request in server.sent)
    ask("callm")
    assert server.sent[-2]["prompt_cache_options"] == {"mode": "explicit"}


@only(Responses)
def test_responses_gets_its_items_back_as_they_came(ask, server):
    spaced = call("get_daily_summary") | {"input": '{ "days_ago":1 }'}
    server.script = [reply(thinking("One."), spaced, thinking("Two."), call("find_similar_days"), text("Looking."))]
    assert ask()[0].status == "ok"
    items = server.sent[1]["input"][2:7]
    assert [item["type"] for item in items] == [*["reasoning", "function_call"] * 2, "message"]
    assert items[1]["arguments"] == spaced["input"]


@only(Responses)
@pytest.mark.parametrize(("is_verified", "is_recent"), [(False, True), (True, False), (False, False)])
def test_responses_goes_on_without_a_summary_or_a_breakpoint_that_is_refused(ask, server, is_verified, is_recent):
    server.is_verified, server.is_recent = is_verified, is_recent
    assert [record.status for record in ask("callm", effort="low", max_surveys=2, max_retries=0)] == ["ok", "ok"]
    assert len(server.sent) == 4 + (not is_verified) + (not is_recent)
    assert ("summary" in server.sent[-1]["reasoning"], bool(server.marked)) == (is_verified, is_recent)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        *(
            ({"provider": kind.provider, "effort": "minimal"}, "effort: .* Choose from: low, medium")
            for kind in (ProviderServer, Bedrock, Vertex, Foundry)
        ),
        ({"effort": "none"}, "effort: provider anthropic does not take none"),
        ({"provider": "ollama", "effort": "xhigh"}, "effort: .* Choose from: none, low"),
        *(
            ({"provider": "bedrock", "model": model}, "model: .* Claude 4.7 or later")
            for model in (
                "us.anthropic.claude-sonnet-4-6-v1:0",
                "us.anthropic.claude-sonnet-4-20250514-v1:0",
                "anthropic.claude-3-5-haiku-20241022-v1:0",
                "amazon.nova-pro-v1:0",
                "claude-sonnet-5-6",
            )
        ),
    ],
)
def test_what_a_provider_does_not_take_is_refused_even_in_a_dry_run(cohort, parameters, words):
    with pytest.raises(PulseError, match=words):
        Experiment(cohort, dry_run=True, **{"model": MODEL} | parameters)


@pytest.mark.parametrize(
    "model",
    [
        "us.anthropic.claude-opus-4-7-v1:0",
        "global.anthropic.claude-sonnet-5-v1:0",
        "arn:aws:bedrock:us-east-1:000000000000:application-inference-profile/abc",
    ],
)
def test_bedrock_takes_recent_models_and_an_accounts_own_profiles(cohort, model):
    assert Experiment(cohort, provider="bedrock", model=model).settings.model == model


@pytest.mark.parametrize("path", sorted((SHIPPED / "params/models").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_shipped_file_is_valid_and_has_a_small_budget_if_it_has_prices(cohort, path):
    settings = Experiment(cohort, **read_yaml(path)).settings
    assert settings.price_input is None or settings.total_cost_usd <= 25


def test_a_wrong_provider_or_a_missing_address_gives_the_fix(cohort, tmp_path):
    settings = {"model": MODEL, "min_surveys": 1, "max_surveys": 1, "output_dir": tmp_path}
    with pytest.raises(PulseError, match="Did you mean bedrock"):
        Experiment(cohort, provider="bedrok", **settings)
    with pytest.raises(PulseError, match="base_url: provider openai needs your server's address"):
        Experiment(cohort, provider="openai", **settings).run("callm", progress=False)
