// oidc-provider with one client. It reads accounts afresh from a file, so that a test can change groups.
const { readFileSync } = require("node:fs");
const [library, port, accounts, client] = process.argv.slice(2);

import(library).then(({ default: Provider }) => {
  new Provider(`http://127.0.0.1:${port}`, {
    clients: [JSON.parse(client)],
    pkce: { required: () => true },
    claims: { profile: ["preferred_username"], email: ["email", "email_verified"], groups: ["groups"] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...JSON.parse(readFileSync(accounts))[sub] }) }),
  }).listen(port, "127.0.0.1");
});
