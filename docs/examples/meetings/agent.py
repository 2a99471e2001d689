"""Usage: python agent.py FIRST_DAY DAY_AFTER_THE_LAST RECIPIENT"""

import sys

import agent_reach


def summarise(meeting: dict[str, str]) -> str:
    """A real agent would ask its model. This keeps the first line of the notes."""
    gist = (meeting["notes"] or "No notes.").splitlines()[0]
    return f"- {meeting['start'][:10]} {meeting['title']}: {gist}"


start, end, recipient = sys.argv[1:]
with agent_reach.Client() as client:
    listing = client.call("meetings", "calendar.list_events", {"start": start, "end": end})
    lines = [summarise(meeting) for meeting in listing.data]
    for number in range(2, listing.meta.get("pages", 1) + 1):
        page = client.page(listing, number)
        if page.envelope["meta"]["path"] == []:  # More meetings, not the inside of a very long one.
            lines += map(summarise, page.data)

    mail = {"to": recipient, "subject": f"Meetings from {start}", "body": "\n".join(lines)}
    draft = client.call("team-mail", "mail.create_draft", mail)
    print(
        draft.message if draft.pending else f"{len(lines)} meetings are in a draft in {draft.data['folder']}."
    )
