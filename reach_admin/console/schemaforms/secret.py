"""The control for a secret. Nothing that is typed into it is ever written to a page."""

from base64 import urlsafe_b64decode, urlsafe_b64encode

from cryptography.exceptions import InvalidTag

from connectors import Json
from connectors.secrets import STORED
from reach_admin import keyring
from reach_admin.console.schemaforms.controls import MISSING, Control, Filling, Place, Reading, Texts
from reach_admin.errors import Unavailable

_CARRIED = "secret typed into a form"


class SecretControl(Control):
    """Posts `name` (a text), `name.source` and, after a refused attempt, `name.carried`."""

    in_map = False
    """A header or parameter, which may just as well be plain text."""

    def sources(self) -> dict[str, str]:
        typed = {"value": "Text", "secret": "Secret"} if self.in_map else {"value": "Value"}
        removable = {} if self.required or self.in_map else {"none": "None"}
        return {**typed, "env": "Variable", "file": "File", **removable}

    def fill(self, value: Json, name: str, filling: Filling) -> None:
        texts = filling.texts
        source, text = "value", value if isinstance(value, str) else ""
        if value == STORED:
            source, texts[f"{name}.kept"] = "secret" if self.in_map else "value", ["stored"]
        elif isinstance(value, dict) and (source := next(iter(value), "value")) in ("env", "file"):
            text = value[source]
        texts[name], texts[f"{name}.source"] = [text], [source]

    def read(self, reading: Reading, name: str, initial: Json, place: Place) -> Json:
        reading.names[place] = name
        source, text = reading.text(f"{name}.source"), reading.text(name).replace("\r\n", "\n").strip()
        if source in ("env", "file"):
            return {source: text} if text else MISSING
        if source == "none":
            return None if initial is None else MISSING
        if isinstance(initial, str) and text == initial.strip():
            return {"secret": initial} if source == "secret" else initial
        if text := text or _opened(reading.text(f"{name}.carried")):
            return {"secret": text} if source == "secret" else text
        return initial if initial == STORED or initial is None else MISSING


def conceal(posted: Texts, initial: Texts) -> Texts:
    """For showing a refused form again: each typed secret is sealed, so that it need not be typed twice."""
    texts = dict(posted)
    for key, sources in posted.items():
        if key.endswith(".secret") and sources == ["yes"]:
            name = key.removesuffix(".secret")
            texts[f"{name}.kept"] = initial.get(f"{name}.kept", [])
            typed = "".join(posted.get(name, ())).replace("\r\n", "\n").strip()
            is_reference = posted.get(f"{name}.source") in (["env"], ["file"])
            if typed and not is_reference and [typed] != initial.get(name):
                sealed = urlsafe_b64encode(keyring.encrypt({_CARRIED: typed})).decode()
                texts[name], texts[f"{name}.carried"] = [""], [sealed]
    return texts


def _opened(carried: str) -> str:
    try:
        opened = keyring.decrypt(urlsafe_b64decode(carried)) if carried else None
    except ValueError, InvalidTag, Unavailable:
        return ""
    # Nothing else that the installation has encrypted may pass for a typed secret.
    return str(opened.get(_CARRIED, "")) if isinstance(opened, dict) else ""
