// The official JavaScript SDK: `sdk.cjs VERB URL`. `consume` prints what it parsed, and `validate` the ids.
const { createInterface } = require("node:readline");
const { Readable } = require("node:stream");
const { CloudEvent, HTTP, Mode, emitterFor, httpTransport } = require("cloudevents");

const PAYLOADS = {
  "application/json": { name: "é€😀", lines: "a\nb" },
  "text/plain": "two\nlines",
  "application/octet-stream": Buffer.from([255, 0, 10, 254]),
};

async function publish(url) {
  for (const mode of [Mode.BINARY, Mode.STRUCTURED]) {
    const emit = emitterFor(httpTransport(url), { mode });
    for (const [datacontenttype, data] of Object.entries(PAYLOADS)) {
      const event = new CloudEvent({
        id: `${mode}:${datacontenttype}`,
        source: "https://example.com/a%20shop",
        type: "com.example.order.placed",
        subject: "order 42",
        time: "2024-05-06T07:08:09Z",
        tenant: "acme",
        datacontenttype,
        data,
      });
      process.stdout.write((await emit(event)).body);
    }
  }
}

async function* read(url) {
  const response = await fetch(url);
  for await (const body of createInterface({ input: Readable.fromWeb(response.body) })) {
    const event = HTTP.toEvent({ headers: { "content-type": "application/cloudevents+json" }, body });
    event.validate();
    yield event;
  }
}

async function validate(url) {
  for await (const { id } of read(url)) console.log(JSON.stringify(id));
}

async function consume(url) {
  for await (const event of read(url)) {
    const { id, source, type, subject, tenant } = event;
    const data = ArrayBuffer.isView(event.data) ? [...event.data] : event.data;
    console.log(JSON.stringify({ id, source, type, subject, seconds: Date.parse(event.time) / 1000, tenant, data }));
  }
}

({ publish, consume, validate })[process.argv[2]](process.argv[3]);
