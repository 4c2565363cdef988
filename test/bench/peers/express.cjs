// With the argument `sdk` it parses each event with the CloudEvents SDK. Without, it only reads the JSON.
require('./on-loopback.cjs');
const express = require('express');

const parse = process.argv[2] === 'sdk' ? require('cloudevents').HTTP.toEvent : () => undefined;
express()
  .post('/', express.json(), ({ headers, body }, response) => {
    parse({ headers, body });
    response.status(204).end();
  })
  .listen();
