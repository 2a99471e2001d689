"""Makes a person and their token in one step. As a script, it does so in any installation."""

import json
import sys


def enrol(name, password, roles, team, connector):
    from reach_admin.access.actions import people
    from reach_admin.people.actor import Actor

    people.create_person(Actor.command_line(), name, password)
    for role in roles:
        people.set_role(Actor.command_line(), name, role, team=team, connector=connector)
    return people.create_token(Actor.command_line(), name)


if __name__ == "__main__":
    from reach_admin.cli.installation import opened

    with opened():
        print(enrol(*json.loads(sys.argv[1])))
