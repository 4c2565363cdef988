// JetStream's content as JSON, which no version of nats-server has a say in. An object store is a stream too.
import { isUtf8 } from 'node:buffer';
import type { JetStreamManager, StreamConfig } from '@nats-io/jetstream';
import { headers } from '@nats-io/transport-node';

interface SavedMessage {
  seq: number;
  subject: string;
  headers: [string, string][];
  encoding: 'utf8' | 'base64';
  data: string;
}

/** Each stream's configuration, followed by its messages. */
export type SavedStreams = ({ config: StreamConfig } | SavedMessage)[];

export async function saveStreams({ streams }: JetStreamManager): Promise<SavedStreams> {
  const saved: SavedStreams = [];
  for await (const { config, state } of streams.list()) {
    saved.push({ config });
    for (let seq = state.first_seq; seq <= state.last_seq; seq++) {
      const { subject, header, data } = (await streams.getMessage(config.name, { seq }))!;
      const encoding = isUtf8(data) ? 'utf8' : 'base64';
      const fields = header.keys().map((name): [string, string] => [name, header.get(name)]);
      saved.push({ seq, subject, headers: fields, encoding, data: Buffer.from(data).toString(encoding) });
    }
  }
  return saved;
}

/** Every message gets its old sequence number, since checkpoints and claims refer to those. Its time is the present. */
export async function restoreStreams(manager: JetStreamManager, saved: SavedStreams): Promise<void> {
  const js = manager.jetstream();
  let stream = { name: '', last: 0 };
  for (const item of saved) {
    if ('config' in item) {
      await manager.streams.add(item.config);
      stream = { name: item.config.name, last: 0 };
      continue;
    }
    if (stream.last === 0 && item.seq > 1) {
      for (let seq = 1; seq < item.seq; seq++) await js.publish(item.subject);
      await manager.streams.purge(stream.name);
    }
    const fields = headers();
    for (const [name, value] of item.headers) fields.set(name, value);
    stream.last = (await js.publish(item.subject, Buffer.from(item.data, item.encoding), { headers: fields })).seq;
    if (stream.last !== item.seq) throw new Error(`message ${item.seq} of ${stream.name} became ${stream.last}`);
  }
}
