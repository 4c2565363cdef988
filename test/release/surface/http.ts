// Routes and metrics, as a running service shows them.
import { eventually, type ControlPlane } from 'onkube/testing';
import { spawnService } from '../../support/index.ts';
import { handlerSource, serviceFile } from '../../support/service-files.ts';
import type { ServiceProcess } from '../../support/service-process.ts';
import { fact } from './facts.ts';

const METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'];

/** A metric shows its labels only once it has a sample, so this service gives each one. */
export async function startSampleService(controlPlane: ControlPlane): Promise<ServiceProcess> {
  const events = [
    { kubernetes: { apiVersion: 'v1', kind: 'Namespace', if: 'object.missing' } },
    { alert: { name: 'Sample' } },
  ];
  const files = { 'handler.ts': handlerSource('handle() {}') };
  const config = serviceFile({ sample: { handler: 'handler.ts', limit: { runs: 1, per: '1h' }, events } }, { files });
  const service = await spawnService({ config, controlPlane });
  const alerts = [{ status: 'firing', labels: { alertname: 'Sample' }, startsAt: new Date().toISOString() }];
  const headers = { 'content-type': 'application/json' };
  await fetch(`${service.url}/alerts`, { method: 'POST', headers, body: JSON.stringify({ version: '4', alerts }) });
  await eventually(async () => (await service.metrics()).includes('onkube_runs_total{'), { what: 'a run' });
  return service;
}

export function metricSurface(scraped: string): string[] {
  const types = [...scraped.matchAll(/^# TYPE (onkube_\w+) (\w+)/gm)].map(([, name, type]) =>
    fact(`metric ${name}`, type!),
  );
  const labels = [...scraped.matchAll(/^(onkube_\w+)\{(.*)\}/gm)].flatMap(([, name, pairs]) =>
    [...pairs!.matchAll(/(\w+)="(?:[^"\\]|\\.)*"/g)].map(([, label]) => fact(`metric ${name}`, `label ${label}`)),
  );
  return [...types, ...labels];
}

/** Tries each method on each path, where `*` is any id. A route exists unless it is answered as an unknown path is. */
export async function routeSurface(url: string, paths: string[]): Promise<string[]> {
  const ask = async (method: string, path: string) => {
    const response = await fetch(url + path, { method, redirect: 'manual' });
    return { status: response.status, body: (await response.text()).replace(path, '') };
  };
  const routes: string[] = [];
  for (const method of METHODS) {
    const unknown = await ask(method, '/api/no-such-path');
    for (const path of new Set(paths)) {
      const { status, body } = await ask(method, path.replaceAll('*', '0'));
      const isUnknown = status === 405 || (status === unknown.status && body === unknown.body);
      if (!isUnknown) routes.push(`route ${method} ${path}`);
    }
  }
  return routes;
}
