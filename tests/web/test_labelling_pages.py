"""Two members label one sample, in a browser and through every other interface."""

import base64

from judges.provider import judge, providing, texts, verdict
from msgspec import structs
from playwright.sync_api import expect
from scoring import builtin, score
from support import cli

import marksheet
from marksheet.model.judges import Connection
from marksheet.model.output_configs import Choice, OutputConfig

expect.set_options(timeout=30_000)


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def choose(place, label, button):
    place.get_by_label("Label", exact=True).select_option(label)
    with place.page.expect_navigation():
        place.get_by_role("button", name=button).click()


def test_a_team_labels_a_judge_whose_labels_have_no_scores(site, admin, sign_in):
    topics = OutputConfig("categorical", values=(Choice("billing"), Choice("travel")))
    with providing() as provider:
        admin.judges.set_connection(Connection("mock", "openai", provider.url))
        provider.script = lambda call: verdict("billing")
        run, _ = score(admin, texts(30), structs.replace(judge("Which <topic> is {{text}}?"), output=topics))
    page, home = sign_in(site.key_for("ann", "member")), f"/runs/{run.id}"

    def said(place):
        (row,) = admin.labelling.at(run.id, "judge", [sample[place].position])
        return [(each.author, each.label) for each in row.opinions]

    page.goto(f"{home}/label")
    page.get_by_label("Rows").focus()
    press(page, "Enter")
    expect(page.locator(".question")).to_have_text("Which <topic> is {{text}}?")
    sample = admin.analysis.sample(run.id, "judge")
    assert admin.labelling.deal(run.id, "judge").at == 1

    # The first key reaches the server, but the page is still there for the second.
    page.route("**/label?*", lambda route: (route.fetch(max_redirects=0), route.fulfill(status=204)), times=1)
    with page.expect_response(lambda response: response.status == 204):
        page.keyboard.press("1")
    page.keyboard.press("2")
    expect(page.get_by_role("alert")).to_contain_text("'travel' was not stored")
    page.wait_for_load_state()
    assert said(0) == [("ann", "billing")]
    press(page, "2")
    assert said(0) == [("ann", "travel")]
    expect(page.get_by_text("Row 3 of the sample")).to_be_visible()
    press(page, "s")
    expect(page.get_by_text("Row 4 of the sample")).to_be_visible()

    admin.labels.add("data", "judge", {row.id: "travel" for row in sample[1:]}, run=run.id)
    page.reload()
    page.get_by_role("link", name="Give second opinions").click()
    expect(page.get_by_text("for a second opinion")).to_be_visible()
    expect(page.locator("[aria-pressed=true], .opinions")).to_have_count(0)
    press(page, "1")

    page.goto(f"{home}/agreement")
    expect(page.get_by_role("article", name="Agreement between people")).to_contain_text("0 of the 1 row")
    page.get_by_role("link", name="See the disagreements").click()
    expect(page.locator(".opinions li")).to_have_text(["admin: travel", "ann: billing"])
    choose(page.locator("tbody tr"), "travel", "Settle")
    expect(page.get_by_text("Nothing is left to settle")).to_be_visible()

    page.goto(f"{home}/labels")
    press(page, "]")
    expect(page.locator("tbody tr")).to_have_count(5)
    page.goto(f"{home}/rows/{sample[0].position}")
    choose(page.get_by_role("article", name="People's labels"), "billing", "Save mine")
    assert said(0) == [("ann", "billing")]
    page.goto(f"{home}/agreement")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("26–29 of 29")
    choose(page.locator(".labelled tbody tr").first, "billing", "Settle")
    expect(page.locator(".pager")).to_contain_text("26–28 of 28")


def test_authors_and_disagreements_reach_the_command_the_sdk_and_graphql(site, admin):
    run, _ = score(
        admin, [{"id": id_, "actual": "x", "expected": "x"} for id_ in "abc"], builtin("exact_match", "same")
    )
    admin.accounts.add_user("bob")
    admin.labels.add("data", "same", {"a": True, "b": True, "c": False}, run=run.id)
    with marksheet.connect(site.url):
        marksheet.Run.get(run.id).add_labels("same", {"a": 1, "b": 0, "c": 0})
    listed = cli("label", "list", run.id, "same", "--disagreed", "--url", site.url).stdout
    assert " ".join(listed.split()).endswith("b not settled admin: true, (local user): 0")
    assert "same label on 2 of the 3 rows" in cli("agreement", run.id, "--url", site.url).stdout
    fields = """labels(evaluator: "same", disagreed: true) { labelled rows { datapointId state opinions { author } } }
        agreement { disagreed people { pairs { other agreed } } }"""
    node = base64.b64encode(f"Run:{run.id}".encode()).decode()
    with site.http() as http:
        answer = http.post("/graphql", json={"query": f'{{ node(id: "{node}") {{ ... on Run {{ {fields} }} }} }}'})
    row = {"datapointId": "b", "state": "DISAGREED", "opinions": [{"author": "admin"}, {"author": None}]}
    assert answer.json()["data"]["node"] == {
        "labels": {"labelled": 3, "rows": [row]},
        "agreement": [{"disagreed": 1, "people": {"pairs": [{"other": "admin", "agreed": 2}]}}],
    }
    cli("label", "settle", run.id, "same", "b", "false", "--url", site.url)
    with marksheet.connect(site.address, site.key):
        remote = marksheet.Run.get(run.id)
        assert remote.list_labels("same").query("settles")[["id", "truth"]].values.tolist() == [["b", "false"]]
        remote.settle_labels("same", {"b": True})
        assert remote.get_labels("same")["label"].tolist() == [True, True, False]
        assert remote.agreement().people()["kappa"].tolist() == [0.4]
