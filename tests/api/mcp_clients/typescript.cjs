// Lists tools and calls one with a TypeScript SDK. Arguments: the SDK's major version, URL, key and tool.
const [major, url, key, name] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  major === "2"
    ? require("@modelcontextprotocol/client")
    : {
        ...require("@modelcontextprotocol/sdk/client/index.js"),
        ...require("@modelcontextprotocol/sdk/client/streamableHttp.js"),
      };

async function main() {
  const options = major === "2" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
  const client = new Client({ name: "test", version: "1" }, options);
  const requestInit = { headers: { Authorization: `Bearer ${key}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  const { tools } = await client.listTools();
  const result = await client.callTool({ name, arguments: { order_id: "42" } });
  console.log(JSON.stringify({ names: tools.map((tool) => tool.name), text: result.content[0].text }));
  await client.close();
}

main();
