import { randomUUID } from 'node:crypto';
import {
  jetstreamManager,
  JetStreamApiCodes,
  JetStreamApiError,
  StorageType,
  type JetStreamClient,
  type JetStreamManager,
  type StreamInfo,
} from '@nats-io/jetstream';
import { connect, credsAuthenticator, nanos, nkeyAuthenticator, type NatsConnection } from '@nats-io/transport-node';
import { RefusedError } from '../../support/errors.ts';
import type { NatsAddress } from './address.ts';
import { encodeFrame, type Frame } from './frames.ts';

/** Short, because a request that a dying server swallowed is only repeated after this. */
const REQUEST_MS = 3000;
const CLUSTER_COPIES = 3;
/** Starts the stream's description. The rest tells it from an earlier stream of the same name. */
const MARK = 'onkube journal ';

export function connectTo({ servers, login, creds, nkey, tls }: NatsAddress, name: string): Promise<NatsConnection> {
  const authenticator = [
    ...(creds ? [credsAuthenticator(Buffer.from(creds))] : []),
    ...(nkey ? [nkeyAuthenticator(Buffer.from(nkey))] : []),
  ];
  return connect({
    name,
    servers,
    ...login,
    ...(authenticator.length > 0 && { authenticator }),
    ...(tls && { tls }),
    timeout: 10_000,
    maxReconnectAttempts: -1,
    reconnectTimeWait: 500,
    ignoreAuthErrorAbort: true,
    pingInterval: 3000,
    maxPingOut: 3,
  });
}

/** The JetStream stream that orders one service's batches. */
export class Stream {
  readonly name: string;
  readonly js: JetStreamClient;
  readonly manager: JetStreamManager;
  readonly #connection: NatsConnection;
  readonly #subject: string;
  #description: string | undefined;

  private constructor(connection: NatsConnection, manager: JetStreamManager, names: string[]) {
    this.#connection = connection;
    this.manager = manager;
    this.js = manager.jetstream();
    this.name = ['onkube', ...names].join('_');
    this.#subject = ['onkube', ...names].join('.');
  }

  /** Makes the stream if there is none. */
  static async open(connection: NatsConnection, names: string[], copies: number | undefined): Promise<Stream> {
    const stream = new Stream(connection, await jetstreamManager(connection, { timeout: REQUEST_MS }), names);
    const { config } = (await stream.#find()) ?? (await stream.#create(copies));
    if (!config.description?.startsWith(MARK)) {
      throw new RefusedError(`The NATS stream ${stream.name} is not an onkube journal. It was left as it is.`);
    }
    stream.#description = config.description;
    return stream;
  }

  get maxPayload(): number | undefined {
    return this.#connection.info?.max_payload;
  }

  async info(): Promise<StreamInfo> {
    const info = await this.#find();
    // A cluster that is starting can deny a stream that it has, so its absence proves nothing.
    if (!info) throw new Error(`the stream ${this.name} is not there; if it was deleted, restart every replica`);
    if (info.config.description === this.#description) return info;
    throw new RefusedError(`The NATS stream ${this.name} was replaced. Start again to use the new one.`);
  }

  /** Returns the frame's place in the stream. Publishing it again after a doubt does not store it again. */
  async publish(frame: Frame): Promise<number> {
    const msgID = `${frame.replica}.${frame.number}.${frame.part}`;
    return (await this.js.publish(this.#subject, encodeFrame(frame), { msgID, timeout: REQUEST_MS })).seq;
  }

  async #find(): Promise<StreamInfo | undefined> {
    try {
      return await this.manager.streams.info(this.name);
    } catch (error) {
      if (error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamNotFound) return undefined;
      throw error;
    }
  }

  #create(copies: number | undefined): Promise<StreamInfo> {
    return this.manager.streams.add({
      name: this.name,
      description: MARK + randomUUID(),
      subjects: [this.#subject],
      storage: StorageType.File,
      num_replicas: copies ?? (this.#connection.info?.cluster ? CLUSTER_COPIES : 1),
      duplicate_window: nanos(30_000),
      deny_delete: true,
    });
  }
}
