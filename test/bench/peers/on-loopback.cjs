// The frameworks would listen on every address. This keeps them to loopback, and says which port they got.
const { Server } = require('node:net');

const { listen } = Server.prototype;
Server.prototype.listen = function (...given) {
  this.once('listening', () => console.log(JSON.stringify({ url: `http://127.0.0.1:${this.address().port}` })));
  return listen.call(
    this,
    0,
    '127.0.0.1',
    given.findLast((one) => typeof one === 'function'),
  );
};
