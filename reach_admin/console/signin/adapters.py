from allauth.account.adapter import DefaultAccountAdapter  # type: ignore[import-untyped]


class Accounts(DefaultAccountAdapter):  # type: ignore[misc]
    def add_message(self, *args: object, **kwargs: object) -> None:
        """Signing in and out needs no announcement."""
