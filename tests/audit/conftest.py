from tests.support.ledger import ledger  # noqa: F401
