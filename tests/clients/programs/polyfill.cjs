// Follows the stream at the URL given with `event-source-polyfill`, and prints what its handlers hear.
const { EventSourcePolyfill } = require("event-source-polyfill");

// It logs every lost connection.
console.error = () => {};

const feed = new EventSourcePolyfill(process.argv[2]);
feed.onopen = (event) => console.log(`open${event.data ?? ""}`);
feed.onerror = (event) => event.data && console.log(`error ${event.data}`);
for (const name of ["order", "event.error", "event.open"]) {
  feed.addEventListener(name, (event) => console.log(`${name} ${JSON.parse(event.data).data}`));
}
