"""Who may say where calls go, and where a key may go."""

import logging
import os
import ssl
from datetime import UTC, datetime, timedelta
from importlib import import_module
from ipaddress import ip_address
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from judges.provider import Refuses, in_turn, judge, providing, texts, verdict
from scoring import finish, records, score
from servers import serving

from marksheet.datasets.writers import write_results
from marksheet.llm.protocols.network import proxy_for
from marksheet.model.errors import Forbidden, InvalidInput
from marksheet.model.judges import Connection, Spending

KEY = "sk-the/secret-0123456789"
both = pytest.mark.parametrize("protocol", ["openai", "anthropic"])


@both
def test_a_key_is_kept_nowhere_even_if_the_provider_quotes_it(local, provider, protocol, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MOCK_KEY", KEY)
    local.judges.set_connection(Connection("mock", protocol, provider.url, "MOCK_KEY", concurrency=1))
    provider.script = in_turn(verdict("pass", KEY), verdict(KEY), Refuses(401, f"Bad key {KEY}"))
    run, results = score(local, texts(3), judge())
    assert KEY in provider.calls[0].headers["authorization" if protocol == "openai" else "x-api-key"]
    assert "Bad key [key]" in run.executions[0].reason
    write_results(local.runs.results(run.id), Path("export.jsonl"))
    traces = local.judges.traces(run.executions[0].id)
    assert len(traces) == 3
    assert KEY not in repr([run, results, traces, local.judges.connections(), caplog.text])
    assert [file for file in Path().rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()] == []


@both
@pytest.mark.parametrize("own_key", [None, "OWN_KEY"])
def test_the_sdks_variables_reach_their_own_connection_alone(local, provider, protocol, own_key, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        for sdk in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{sdk}_{name}", f"private-{sdk}-{name}")
    headers = "X-Gateway: private-1\nauthorization: private-2\nx-api-key: private-3\nUser-Agent: private-4"
    monkeypatch.setenv(f"{protocol.upper()}_CUSTOM_HEADERS", headers)
    monkeypatch.setenv("OWN_KEY", "its-own-key")
    local.judges.set_connection(Connection("mock", protocol, provider.url, own_key))
    with providing(protocol) as usual:
        monkeypatch.setenv(f"{protocol.upper()}_BASE_URL", usual.url)
        run, _ = score(local, texts(1), judge(), judge(name="usual", model=f"{protocol}/m"))
    assert run.status == "completed"
    sent, sent_to_usual = str(provider.calls[0].headers), str(usual.calls[0].headers)
    assert "private" not in sent
    assert ("its-own-key" in sent) == bool(own_key)
    assert f"private-{protocol.upper()}-API_KEY" in sent_to_usual
    assert "private-1" in sent_to_usual
    assert "its-own-key" not in sent_to_usual
    assert "stainless" not in sent + sent_to_usual


@both
def test_a_redirect_is_not_followed(judged, provider, protocol):
    with providing(protocol) as elsewhere:
        provider.script = in_turn(Refuses(307, headers={"Location": f"{elsewhere.url}/chat/completions"}))
        run, _ = score(judged, texts(1), judge())
    assert elsewhere.calls == []
    assert "redirect" in run.executions[0].reason


def test_a_provider_that_is_down_stops_the_run(judged, provider, monkeypatch):
    monkeypatch.setattr("marksheet.llm.scheduler._MOST_TRIES", {"unreachable": 1})
    provider.shutdown()
    provider.server_close()
    run, results = score(judged, texts(3), judge())
    assert (run.status, results) == ("failed", [])
    assert f"'mock' failed: 127.0.0.1:{provider.server_port} refused to connect" in run.executions[0].reason


def test_a_missing_key_or_connection_is_named(judged, provider):
    run, _ = score(judged, texts(1), judge(), spending=Spending(max_calls=0))
    judged.judges.set_connection(Connection("mock", base_url=provider.url, key_variable="UNSET_KEY"))
    with pytest.raises(InvalidInput, match="UNSET_KEY"):
        score(judged, None, judge())
    assert "UNSET_KEY" in finish(judged, judged.runs.resume(run.id)).executions[0].reason
    judged.judges.delete_connection("mock")
    assert "does not exist" in finish(judged, judged.runs.resume(run.id)).executions[0].reason


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": None},
        {"base_url": "localhost:8080"},
        {"base_url": "http://localhost:port"},
        {"base_url": "http://:secret@localhost"},
        {"base_url": "http://localhost?key=secret"},
        {"key_variable": "gsk_secret123"},
        {"concurrency": 0},
        {"input_price": 1},
        {"input_price": float("nan"), "output_price": 1},
    ],
    ids=str,
)
def test_a_bad_connection_is_refused_without_quoting_a_secret(local, settings):
    with pytest.raises(InvalidInput) as refusal:
        local.judges.set_connection(Connection("mock", **{"base_url": "http://localhost"} | settings))
    assert "secret" not in str(refusal.value)


def test_on_a_server_an_administrator_connects_and_a_member_judges(tmp_path, provider):
    connection = Connection("mock", base_url=provider.url, key_variable="MOCK_KEY")
    provider.script = in_turn(verdict("pass", KEY))
    with serving(str(tmp_path / "served.db"), tmp_path, env={"MOCK_KEY": KEY}) as server:
        with server.connect() as admin, server.connect(server.key_for("ann", "member")) as member:
            admin.judges.set_connection(connection)
            for forbidden in (
                lambda: member.judges.set_connection(connection),
                lambda: member.judges.delete_connection("mock"),
                member.judges.clear_cache,
            ):
                with pytest.raises(Forbidden):
                    forbidden()
            score(member, texts(2), judge())
            link = member.links.attach("data", judge("Again: {{text}}", name="attached"))
            run, _ = score(member, None, link_ids=(link.id,))
            assert [(each["evaluator"], each["score"]) for each in records(member, run)] == [("attached", 1)] * 2
            [trace] = member.judges.traces(run.executions[0].id, datapoint_id="1")
            assert (trace.messages[-1].content, trace.input_tokens, trace.label) == ("Again: row 1", 100, "pass")
        assert provider.calls[0].headers["authorization"] == f"Bearer {KEY}"
        assert KEY not in repr([server.contents(), server.stop()])


def test_a_connection_loses_its_spaces_and_adding_does_not_replace(local):
    stored = local.judges.set_connection(Connection(" own ", base_url=" http://localhost/v1\n", key_variable=" KEY "))
    assert stored == Connection("own", base_url="http://localhost/v1", key_variable="KEY")
    before = local.judges.connections()
    for name in ("own ", "openai"):
        with pytest.raises(InvalidInput, match="already a connection"):
            local.judges.set_connection(Connection(name, base_url="http://localhost/other"), replace=False)
    for name, base_url, message in [
        ("o wn", "http://localhost", "name a connection"),
        ("own", "http://a /v1", "space"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            local.judges.set_connection(Connection(name, base_url=base_url))
    assert local.judges.connections() == before and stored in before


@pytest.fixture
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def test_calls_go_through_the_environments_proxy(judged, provider, no_proxies, monkeypatch):
    with providing() as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"me:secret@127.0.0.1:{proxy.server_port}")
        score(judged, texts(1), judge())
    assert provider.calls == []
    assert proxy.calls[0].headers["host"] == f"127.0.0.1:{provider.server_port}"
    assert proxy.calls[0].headers["proxy-authorization"] == "Basic bWU6c2VjcmV0"


def test_a_proxy_that_refuses_a_tunnel_is_named_without_its_password(local, provider, no_proxies, monkeypatch):
    monkeypatch.setattr("marksheet.llm.scheduler._MOST_TRIES", {"unreachable": 1})
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:secret@127.0.0.1:{provider.server_port}")
    local.judges.set_connection(Connection("mock", "openai", provider.url.replace("http", "https")))
    run, _ = score(local, texts(1), judge())
    assert "Its proxy answered 501" in run.executions[0].reason
    assert "secret" not in repr(run)


def test_no_proxy_names_the_hosts_that_are_called_directly(no_proxies, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "http://proxy.test")
    cases = {
        "https://llm.corp.test": (
            ["*", "a, CORP.test", ".corp.test", "*.corp.test", "llm.corp.test:443", "https://llm.corp.test"],
            ["", "orp.test", "corp.test:80", "http://corp.test", "10.0.0.0/8", "corp.test:x", "."],
        ),
        "http://10.1.2.3:81": (["10.0.0.0/8", "10.1.2.3", "10.1.2.3:81"], ["10.2.0.0/16", "::1"]),
        "http://[::1]:81": (["::1", "[::1]", "[::1]:81"], ["::2"]),
    }
    for url, (direct, proxied) in cases.items():
        for rule in direct + proxied:
            monkeypatch.setenv("NO_PROXY", rule)
            assert proxy_for(url) == (None if rule in direct else "http://proxy.test"), rule


def test_a_certificate_is_trusted_only_once_the_environment_names_it(local, provider, no_proxies, monkeypatch):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=m"), datetime.now(UTC)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    Path("own.pem").write_bytes(private + draft.sign(key, SHA256()).public_bytes(Encoding.PEM))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("own.pem")
    provider.get_request = lambda: (tls.wrap_socket(provider.socket.accept()[0], server_side=True), ("", 0))
    monkeypatch.setattr("marksheet.llm.scheduler._MOST_TRIES", {"unreachable": 1})
    local.judges.set_connection(Connection("mock", "openai", provider.url.replace("http", "https")))
    assert "CERTIFICATE_VERIFY_FAILED" in score(local, texts(1), judge())[0].executions[0].reason
    monkeypatch.setenv("SSL_CERT_FILE", "own.pem")
    assert score(local, texts(1), judge())[0].status == "completed"


@both
def test_a_call_has_the_headers_that_the_official_sdk_sends(local, provider, protocol, monkeypatch):
    for name, value in {"API_KEY": KEY, "BASE_URL": provider.url, "ORG_ID": "org", "PROJECT_ID": "project"}.items():
        monkeypatch.setenv(f"{protocol.upper()}_{name}", value)
    monkeypatch.setenv(f"{protocol.upper()}_CUSTOM_HEADERS", "X-One: a:b \nno header\nX-Two:c")
    score(local, texts(1), judge(model=f"{protocol}/m"))
    sdk = import_module(protocol)
    with sdk.OpenAI() if protocol == "openai" else sdk.Anthropic() as client:
        (client.chat.completions if protocol == "openai" else client.messages).create(**provider.calls[0].body)
    own = "x-stainless", "user-agent", "accept-encoding", "connection", "content-length"
    ours, theirs = ({k: v for k, v in call.headers.items() if not k.startswith(own)} for call in provider.calls)
    assert ours == theirs | ({"x-api-key": KEY} if protocol == "anthropic" else {})
