// Sending to the Broker, and receiving from it.
import { Router } from 'express';
import { decodeEvent } from '../events/http-binding.ts';
import type { Outcome } from '../function/invocation.ts';
import { sendAnswer, type Answer } from '../host/answer.ts';
import { sendToSink } from '../host/serve/sink.ts';
import { withBody } from '../host/with-body.ts';
import { seal, unseal, type Parcel } from './parcels.ts';
import type { Broker } from './pod-environment.ts';

const UNSIGNED: Answer = { type: 'refused', status: 403, message: 'the event was not signed by a pod of this service' };

export function sendToBroker(
  { sink, overrides, token }: Broker,
  parcels: Parcel[],
  signal: AbortSignal,
): Promise<Outcome> {
  const events = parcels.map((parcel) => seal({ ...parcel, event: { ...parcel.event, ...overrides } }, token));
  return sendToSink(sink, events, signal);
}

/** A route that needs no bearer token, and takes only signed events. */
export function brokerRouter(path: string, { token }: Broker, onParcel: (parcel: Parcel) => Promise<Answer>): Router {
  return Router().post(
    path,
    withBody(async ({ headers }, body, response) => {
      const parcel = unseal(decodeEvent({ headers, body }), token);
      sendAnswer(response, parcel ? await onParcel(parcel) : UNSIGNED);
    }),
  );
}
