import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import seqrec_jax as seqrec
from seqrec_jax.experiments.report import breakdown
from tests.logs import ITEMS, ids, quick_settings, train, walks, write_log, write_rows

MARKUP = '"><b class="user">x</b><script>document.title = "run"</script>'
LABEL = f"=SUM(A1) $\\oops$ {MARKUP}"


def spelt(item):
    return f"=SUM({item}){MARKUP}"


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """Its ids, titles, a label and a column's name would all be markup."""
    folder = tmp_path_factory.mktemp("report")
    sessions = [[*map(spelt, each), spelt(each[0])][:6] for each in walks()]
    titles = [(spelt(f"i{n}"), f"Title {n} {MARKUP}") for n in range(0, ITEMS, 2)]
    log = write_log(folder / "<i>log.csv", sessions)
    study = seqrec.compare(
        log,
        {LABEL: quick_settings("sasrec"), "pop": "pop"},
        seeds=2,
        workdir=folder / "study",
        quiet=True,
        eval={"exclude_seen": False},
        **{"data.items": write_rows(folder / "items.csv", titles, ("id", "Title"))},
    )
    return study, folder / "study", sessions


def test_in_a_browser_it_is_whole_and_all_text_stays_text(kept):
    study, folder, sessions = kept
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("It needs Chromium on the PATH.")
    requests, errors = [], []
    offline = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=offline).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((folder / "report.html").as_uri())

        assert requests == [page.url] and not errors
        assert page.locator("script, .user, h1 i").count() == 0
        assert page.locator("#results td").first.inner_text() == LABEL
        assert f"{study.rows[0]['ndcg@10']:.4f}" in page.inner_text("#results")
        shown = set(page.locator("#examples li").all_inner_texts())
        assert {text[:5] for text in shown} == {"Title", "=SUM("}
        assert all(text.endswith(MARKUP) for text in shown)
        for section in ("groups", "learning", "cost", "exposure"):
            assert page.locator(f"#{section} svg").bounding_box()["height"] > 150
        assert "repeated" in page.text_content("#groups svg")
        assert "600 sequences" in page.inner_text("#audit")

        weights = page.locator(".map tr").last.locator("td[title]").all()
        heads = np.reshape([float(x.get_attribute("title")) for x in weights], (2, -1))
        assert heads.sum(1) == pytest.approx(1, abs=0.05)
        first = page.locator(".example").first.locator("ol")
        history, listed = (
            [x.get_attribute("title") for x in first.nth(n).locator("bdi").all()]
            for n in (0, 1)
        )
        assert history in [each[:-1] for each in sessions]
        assert listed == ids(study.recommender(LABEL).recommend(history))

        page.click("summary")
        assert "--model.heads" in page.inner_text("#settings")
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_groups_are_those_of_the_queries(kept):
    study, _, sessions = kept
    trained = Counter(item for each in sessions for item in each[:-2])
    numbers = (
        [len(each) - 1 for each in sessions],
        [trained[each[-1]] for each in sessions],
    )
    *ranges, repeats = breakdown.groupings(study.dataset.split, rated=False)
    for (_, groups), own in zip(ranges, np.array(numbers), strict=True):
        assert len(groups) > 1 and (sum(groups.values()) == 1).all()
        for name, where in groups.items():
            low, high = int(name.split("-")[0]), int(name.split("-")[-1])
            assert where.tolist() == [low <= x <= high for x in own]
    new = study.scores("pop", "mrr@20", repeats.groups["new"]).mean
    assert new == pytest.approx(study.results["pop"][0].metrics["test_new"]["mrr@20"])


def test_coverage_is_that_of_the_lists_that_users_get(kept):
    study, _, sessions = kept
    recommender = study.recommender(LABEL)
    listed = Counter(x for s in sessions for x in ids(recommender.recommend(s[:-1])))
    shares = [listed[item] / listed.total() for item in recommender.item_ids]
    assert breakdown.listed_shares(study, LABEL)[0] == pytest.approx(shares, abs=1e-3)
    assert breakdown.exposure(np.full(20, 0.05)) == pytest.approx((1, 0.1, 0))
    assert breakdown.exposure(np.eye(20)[0]) == pytest.approx((0.05, 1, 0.95))


def test_the_command_reports_a_run_with_or_without_its_answers(cli, log, tmp_path):
    train(log, "item-knn", workdir=tmp_path)
    page, flag = tmp_path / "report.html", f"--workdir={tmp_path}"
    assert cli("report", flag)[:2] == (0, f"{page}\n")
    first = page.read_text()
    (tmp_path / "tested/answers.npz").unlink()
    assert cli("report", flag)[0] == 0 and page.read_text() == first

    status, _, error = cli("report", flag, f"--out={tmp_path}/metrics.json")
    assert status == 2 and "would be lost" in error
    status, _, error = cli("report", flag, "--data=shop")
    assert status == 2 and "not the events" in error


def test_a_table_in_memory_is_passed_again(log, tmp_path):
    frame = pd.read_csv(log)
    recommender = train(frame, "pop", eval={"candidates": "uniform", "negatives": 20})
    with pytest.raises(seqrec.UsageError, match="pass it again"):
        seqrec.report(recommender, tmp_path / "a.html")
    text = seqrec.report(recommender, tmp_path / "a.html", data=frame).read_text()
    assert "sampled negatives" in text and "Gini" not in text
