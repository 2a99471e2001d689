"""Ready connectors, written as in the configuration file."""

from connectors import inputs
from connectors.jsontext import JsonObject

_REPOSITORY = {
    "type": "string",
    "pattern": r"^[A-Za-z0-9_-]+/[A-Za-z0-9_.-]+$",
    "description": "The repository as owner/name, exactly as list_repositories gives its full_name.",
}
_NUMBER = {"type": "integer", "minimum": 1, "description": "The issue's number."}
_TEXT = {"type": "string", "maxLength": 65536, "description": "The text, in Markdown."}
_PAGE = {"type": "integer", "minimum": 1, "description": "Which page to get. The first is 1."}
_FROM_THE_REAL_LIST = {
    "repository": {
        "operation": "list_repositories",
        "payload": {},
        "select": "[?has_issues && !archived].full_name",
    }
}


def _in_repository(method: str, path: str, **arguments: JsonObject) -> JsonObject:
    return {
        "method": method,
        "path": "/repos/{repository}" + path,
        "arguments": {"repository": {"slashes": "keep"}, **arguments},
    }


_GITHUB_ISSUES: JsonObject = {
    "kind": "http",
    "description": "GitHub issues: read, open and comment",
    "settings": {
        "url": "https://api.github.com",
        "auth": {"type": "bearer", "token": {"env": "GITHUB_TOKEN"}},
        "headers": {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"},
    },
    "operations": {
        "list_repositories": {
            "description": "List the repositories that this connector can reach, 100 to a page, most "
            "recently pushed first. Use it to find a repository's full_name; never guess one.",
            "effect": "read",
            "binding": {"method": "GET", "path": "/user/repos?per_page=100&sort=pushed"},
            "input": inputs.arguments({}, page=_PAGE),
        },
        "list_issues": {
            "description": "List a repository's issues, 30 to a page, newest first. Use it to look for a "
            "duplicate before opening one. An entry with a pull_request field is a pull request.",
            "effect": "read",
            "binding": _in_repository("GET", "/issues", labels={"explode": False}),
            "input": inputs.arguments(
                {"repository": _REPOSITORY},
                state={"enum": ["open", "closed", "all"], "description": "Open ones unless given."},
                labels={
                    "type": "array",
                    "items": {"type": "string"},
                    "description": "Only issues that have all of these labels.",
                },
                page=_PAGE,
            ),
            "resource": "repository:{repository}",
        },
        "get_issue": {
            "description": "Read one issue.",
            "effect": "read",
            "binding": _in_repository("GET", "/issues/{number}"),
            "input": inputs.arguments({"repository": _REPOSITORY, "number": _NUMBER}),
            "resource": "repository:{repository}",
        },
        "create_issue": {
            "description": "Open an issue. The reply has its number and html_url.",
            "effect": "write",
            "binding": _in_repository("POST", "/issues"),
            "input": inputs.arguments(
                {
                    "repository": _REPOSITORY,
                    "title": {"type": "string", "minLength": 1, "maxLength": 256, "description": "One line."},
                },
                body=_TEXT,
                labels={"type": "array", "items": {"type": "string"}, "description": "Label names."},
            ),
            "resource": "repository:{repository}",
            "summary": "Open an issue in {repository}: {title}",
            "choices": _FROM_THE_REAL_LIST,
        },
        "comment_on_issue": {
            "description": "Add a comment to an issue.",
            "effect": "write",
            "binding": _in_repository("POST", "/issues/{number}/comments"),
            "input": inputs.arguments({"repository": _REPOSITORY, "number": _NUMBER, "body": _TEXT}),
            "resource": "repository:{repository}",
            "summary": "Comment on {repository}#{number}",
            "choices": _FROM_THE_REAL_LIST,
        },
    },
}

PRESETS: dict[str, JsonObject] = {"github-issues": _GITHUB_ISSUES}
