"""Usage: python agent.py CANDIDATE_ID ROLE_ID START END"""

import sys

import agent_reach

candidate_id, role_id, start, end = sys.argv[1:]
payload = {"candidate_id": candidate_id, "role_id": role_id, "start": start, "end": end}
match = agent_reach.call("recruiting", "match_candidate", payload).data

print(f"{match['candidate']['name']} (phone {match['candidate']['phone']}) scores {match['score']:.0%}.")
print(f"Missing skills: {', '.join(match['missing']) or 'none'}.")
print(f"Interview booked for {match['interview']}." if match["interview"] else "No interview was booked.")
