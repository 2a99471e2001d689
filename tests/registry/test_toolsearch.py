import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reach_admin.registry.toolsearch import Document, Index

COLOURS = {"properties": {"finish": {"type": "array", "items": {"enum": ["matte", "glossy"]}}}}
DOCUMENTS = [
    Document("cancelSubscription", "Ends a customer's plan at the close of the period.", {}),
    Document("list_invoices", "The invoices of one customer.", {}),
    Document("get_invoice_pdf", "One invoice as a printable file for a customer.", {}),
    Document("print_poster", "Sends artwork to the press.", COLOURS),
    Document("user_login", "Opens a session.", {}),
    Document("kc", "查询仓库中商品的库存", {}),
    Document("qj", "提交员工的请假申请", {}),
    Document("forecast", "The weather for a city.", {}),
]
INDEX, ALL = Index(DOCUMENTS), set(range(len(DOCUMENTS)))


def names(request):
    return [DOCUMENTS[position].name for position in INDEX.search(request, ALL)]


@pytest.mark.parametrize(
    ("request_", "best"),
    [
        ("cancelling subscriptions", "cancelSubscription"),
        ("something glossy", "print_poster"),
        ("ＰＤＦ", "get_invoice_pdf"),
        ("log in", "user_login"),
        ("will it rain?", "forecast"),
        ("帮我看看还有多少库存", "kc"),
        ("我明天想请假", "qj"),
        ("上海的天气怎么样", "forecast"),
        ("how much inventory is left", "kc"),
    ],
)
def test_best_match(request_, best):
    assert names(request_)[0] == best


def test_each_task_of_a_request_gets_an_early_result():
    found = names("List the invoices of this customer as printable invoice files. Then check the weather.")
    assert "forecast" in found[:3]


def test_nothing_in_common_finds_nothing():
    assert names("zeppelin") == names("the of ?") == []


WORDS = st.sampled_from(["invoice", "customer", "库存", "print", "weather", ". ", "then"])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(WORDS | st.text(max_size=8)).map(" ".join), st.sets(st.sampled_from(sorted(ALL))))
def test_hidden_documents_have_no_effect(request_, among):
    kept = sorted(among)
    alone = Index([DOCUMENTS[position] for position in kept], INDEX).search(request_, set(range(len(kept))))
    assert INDEX.search(request_, among) == [kept[position] for position in alone]
