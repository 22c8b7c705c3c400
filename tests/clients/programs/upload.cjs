// `upload.cjs URL TYPE FILE` pipes a file into a request, which Node sends in chunks.
const { createReadStream } = require("node:fs");
const { request } = require("node:http");

const [url, contentType, path] = process.argv.slice(2);
const options = { method: "POST", headers: { "content-type": contentType } };
createReadStream(path).pipe(request(url, options, (response) => response.pipe(process.stdout)));
