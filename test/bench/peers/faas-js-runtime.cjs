require('./on-loopback.cjs');
const { start } = require('faas-js-runtime');

start({ handle: (_context, _event) => undefined }, { port: '0' });
