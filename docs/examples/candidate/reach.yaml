connectors:
  talent:
    kind: http
    description: The talent base
    settings:
      url: https://talent.example.com/api
      auth: {type: bearer, token: {env: TALENT_TOKEN}}
    operations:
      get_candidate:
        description: Look up a candidate's profile and skills. Use it before judging a match.
        effect: read
        binding: {method: GET, path: "/candidates/{candidate_id}"}
        input:
          type: object
          properties:
            candidate_id: {type: string, description: The candidate's id in the talent base.}
          required: [candidate_id]
        sensitive: [phone]
        result: {mask: [phone]}
      get_role:
        description: Look up an open role, with its title and the skills that it needs.
        effect: read
        binding: {method: GET, path: "/roles/{role_id}"}
        input:
          type: object
          properties:
            role_id: {type: string, description: The role's id in the talent base.}
          required: [role_id]

  skills:
    kind: grpc
    description: The skill-matching service of skills.proto
    settings: {host: skills.example.com, token: {env: SKILLS_TOKEN}}
    operations:
      match:
        description: Score from 0 to 1 how well one list of skills covers another.
        effect: read
        binding: {method: skills.v1.Skills/Match}
        input:
          type: object
          properties:
            offered: {type: array, items: {type: string}, description: The candidate's skills.}
            wanted: {type: array, items: {type: string}, description: The skills that the role needs.}
          required: [offered, wanted]

  interviews:
    kind: calendar
    description: The interview calendar
    settings:
      url: https://dav.example.com/
      username: recruiting
      password: {env: CALENDAR_PASSWORD}
      timezone: Asia/Shanghai
    builtins: [calendar.list_events, calendar.create_event]
    operations:
      calendar.create_event: {risk: low}

  recruiting:
    kind: flow
    operations:
      match_candidate:
        description: >-
          Score a candidate against a role, and book an interview if the match is good and the time is free.
        effect: write
        risk: low
        input:
          type: object
          properties:
            candidate_id: {type: string, description: The candidate's id in the talent base.}
            role_id: {type: string, description: The role's id in the talent base.}
            start: {type: string, description: "When the interview starts, such as 2030-03-04T10:00."}
            end: {type: string, description: When the interview ends.}
          required: [candidate_id, role_id, start, end]
        binding:
          steps:
            candidate: {call: talent.get_candidate, payload: {candidate_id: "{candidate_id}"}}
            role: {call: talent.get_role, payload: {role_id: "{role_id}"}}
            diary: {call: interviews.calendar.list_events, payload: {start: "{start}", end: "{end}"}}
            match:
              call: skills.match
              payload: {offered: "{steps.candidate.skills}", wanted: "{steps.role.skills}"}
            interview:
              call: interviews.calendar.create_event
              when: steps.match.score >= 0.7 && size(steps.diary.events) == 0
              payload:
                summary: "Interview: {steps.candidate.name}, {steps.role.title}"
                start: "{start}"
                end: "{end}"
          returns:
            candidate: "{steps.candidate}"
            score: "{steps.match.score}"
            missing: "{steps.match.missing}"
            interview: "{steps.interview.start}"

agents:
  recruiter:
    rules:
      - allow: recruiting.match_candidate
      - allow: talent.*
      - allow: skills.match
      - allow: interviews.*
