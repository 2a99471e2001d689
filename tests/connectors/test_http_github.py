import jmespath
import pytest
from aiohttp import web

from connectors import InvalidArguments
from connectors.http.presets import PRESETS
from tests.support.contract import call, connected
from tests.support.http_upstream import configured, upstream_server

PRESET = PRESETS["github-issues"]
REPOSITORIES = [
    {"full_name": "shop/web.site", "has_issues": True, "archived": False},
    {"full_name": "shop/old", "has_issues": True, "archived": True},
    {"full_name": "shop/fork", "has_issues": False, "archived": False},
]


@pytest.fixture
async def github(monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "test-token")
    async with upstream_server() as mock:
        mock.answer = lambda request: web.json_response(
            REPOSITORIES if request.path == "/user/repos" else {"number": 7}
        )
        settings = PRESET["settings"] | {"url": mock.url}
        async with connected(PRESET["kind"], settings, configured(PRESET["operations"])) as driver:
            for name in PRESET["operations"]:
                driver.check(driver.operations[name])
            yield driver, mock


async def test_an_issue_is_opened_in_a_repository_from_the_real_list(github):
    driver, mock = github
    choices = PRESET["operations"]["create_issue"]["choices"]["repository"]
    listed = await call(driver, choices["operation"], choices["payload"])
    [repository] = jmespath.search(choices["select"], listed.data)
    result = await call(driver, "create_issue", {"repository": repository, "title": "Broken link"})
    assert result.data == {"number": 7}
    assert (mock.last.method, mock.last.target) == ("POST", "/repos/shop/web.site/issues")
    assert mock.last.json == {"title": "Broken link"}
    assert mock.last.headers["Authorization"] == "Bearer test-token"
    assert mock.last.headers.getall("Accept") == ["application/vnd.github+json"]


async def test_issues_are_read_and_commented_on(github):
    driver, mock = github
    await call(driver, "list_issues", {"repository": "shop/web", "labels": ["bug", "ui"]})
    await call(driver, "get_issue", {"repository": "shop/web", "number": 7})
    await call(driver, "comment_on_issue", {"repository": "shop/web", "number": 7, "body": "Fixed."})
    assert [seen.target.removeprefix("/repos/shop/web") for seen in mock.seen] == [
        "/issues?labels=bug,ui",
        "/issues/7",
        "/issues/7/comments",
    ]
    with pytest.raises(InvalidArguments):
        await call(driver, "list_issues", {"repository": "shop/.."})
