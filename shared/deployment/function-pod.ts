// `serve --deployed`: a function in its own pod. It runs only what has passed the main pod's guards.
import express, { Router } from 'express';
import { choreFunction } from '../dispatch/chores.ts';
import { isDry } from '../events/lineage.ts';
import { describeIssues } from '../function/drafts.ts';
import { BACKLOG_FULL, sendAnswer, sendJson, type Answer } from '../host/answer.ts';
import { initKnativeFunctions, knativeFunctionOf } from '../host/knative-function.ts';
import { knativeProbes } from '../host/knative/probes.ts';
import { answerFor } from '../host/serve/reply-plan.ts';
import { Runner } from '../host/serve/runner.ts';
import { served, type Served, type ServeOptions } from '../host/serve/serve-function.ts';
import { startHost } from '../host/server.ts';
import type { ServiceFunction } from '../service/service.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { brokerRouter, sendToBroker } from './broker.ts';
import type { Parcel } from './parcels.ts';
import { RELAY_ADDRESSEE, type DeployTarget } from './placement.ts';
import { brokerFrom, sharedToken, type Broker } from './pod-environment.ts';
import { CALL_PATH, MOST_CALL_BYTES, podCallSchema } from './pod-protocol.ts';

const NO_EVENTS: Answer = { type: 'refused', status: 403, message: "post events to the service's main pod" };

const wrongPod = (fn: ServiceFunction): Answer => ({
  type: 'refused',
  status: 421,
  message: `this pod runs ${fn.name}`,
});

function callRouter(fn: ServiceFunction, runner: Runner): Router {
  return Router().post(CALL_PATH, express.json({ limit: MOST_CALL_BYTES }), async (request, response) => {
    const { data: call, error } = podCallSchema.safeParse(request.body);
    if (error) sendAnswer(response, { type: 'refused', status: 400, message: describeIssues('call', error) });
    else if (call.function !== fn.name) sendAnswer(response, wrongPod(fn));
    else {
      const hungUp = new AbortController();
      response.once('close', () => {
        hungUp.abort(new Error('the main pod hung up'));
      });
      const called = call.chore ? choreFunction(fn, call.chore) : fn;
      sendJson(
        response,
        200,
        await runner.track(runner.perform(call.what, called, { ...call, signal: hungUp.signal })),
      );
    }
  });
}

/** Emitted events go back through the Broker, never in the reply, so that each has one way to its triggers. */
async function answerBroker(parcel: Parcel, runner: Runner, broker: Broker, options: ServeOptions): Promise<Answer> {
  const { fn, log } = options;
  if (parcel.to !== fn.name) return wrongPod(fn);
  const { event, key } = parcel;
  const { outcome, emitted } = await runner.perform('invoke', fn, { event, key, attempt: 1 });
  const parcels = emitted.filter((one) => !isDry(one)).map((one) => ({ to: RELAY_ADDRESSEE, key: '', event: one }));
  const sent = await sendToBroker(broker, parcels, runner.signal);
  if ('error' in sent) log.warn(sent.error, { eventId: event.id });
  return answerFor(sent.type === 'done' ? outcome : sent);
}

export async function serveFunctionPod(target: DeployTarget, options: ServeOptions): Promise<Served> {
  const { fn, env, log } = options;
  const token = sharedToken(env);
  const broker = target === 'knative' ? brokerFrom(env) : undefined;
  const metrics = new Metrics();
  const runner = new Runner(fn, options, metrics);
  const knative = knativeFunctionOf(fn);
  const openRouters = knative ? [knativeProbes(knative, env, log)] : [];
  if (broker) {
    const onParcel = async (parcel: Parcel): Promise<Answer> =>
      runner.isFull ? BACKLOG_FULL : runner.track(answerBroker(parcel, runner, broker, options));
    openRouters.push(brokerRouter('/', broker, onParcel));
  }
  await initKnativeFunctions([fn]);
  const host = await startHost({
    ...options,
    token,
    readiness: () => ({ ready: true }),
    metrics: metrics.scrape,
    onEvent: () => Promise.resolve(NO_EVENTS),
    routers: [callRouter(fn, runner)],
    openRouters,
  });
  return served(host, runner, options);
}
