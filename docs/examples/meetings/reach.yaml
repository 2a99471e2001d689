connectors:
  meetings:
    kind: calendar
    description: The team's calendar
    untrusted: true # Anyone can send an invitation, and write anything in it.
    settings:
      url: https://dav.example.com/
      username: team
      password: {env: CALENDAR_PASSWORD}
      timezone: Asia/Shanghai
    builtins: [calendar.list_events]
    operations:
      calendar.list_events:
        result:
          select: "events[].{start: start, title: summary, notes: description}"
          max_tokens: 2000

  team-mail:
    kind: mail
    description: The team's mailbox
    settings:
      host: imap.example.com
      username: team@example.com
      password: {env: MAIL_PASSWORD}
    builtins: [mail.create_draft]

agents:
  secretary:
    rules:
      - allow: meetings.calendar.list_events
      - allow: team-mail.mail.create_draft
      - hold: team-mail.mail.create_draft
        when: read_untrusted && !resources.all(one, one.endsWith('@example.com'))
