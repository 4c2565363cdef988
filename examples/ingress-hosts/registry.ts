// A stand-in for the outside service, such as a DNS provider. It keeps its entries in memory.
import { createServer, type IncomingMessage, type Server } from 'node:http';
import { json } from 'node:stream/consumers';

export function createRegistry(entries = new Map<string, unknown>()): Server {
  const answer = async (request: IncomingMessage): Promise<number> => {
    const path = request.url ?? '/';
    if (request.method === 'DELETE') return entries.delete(path) ? 200 : 404;
    if (request.method === 'PUT') entries.set(path, await json(request));
    return 200;
  };
  return createServer((request, response) => {
    void answer(request)
      .catch(() => 400)
      .then((status) => response.writeHead(status).end(`${JSON.stringify(Object.fromEntries(entries))}\n`));
  });
}

if (import.meta.main) {
  createRegistry().listen(9090, '127.0.0.1', () => process.stdout.write('listening on http://127.0.0.1:9090\n'));
}
