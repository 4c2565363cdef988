import { join } from 'node:path';
import { Command, Option } from 'commander';
import ts from 'typescript';
import { describe, expect, it } from 'vitest';
import { commandSurface } from '../../release/surface/commands.ts';
import { exportSurface } from '../../release/surface/exports.ts';
import { breaches, tidy } from '../../release/surface/facts.ts';
import { metricSurface, routeSurface } from '../../release/surface/http.ts';
import { schemaSurface, type JsonSchema } from '../../release/surface/schemas.ts';
import { tempFolder } from '../../support/index.ts';
import { serveForTest } from '../../support/sink.ts';

const compare = (before: string[], after: string[]) => breaches(tidy(before), tidy(after));

describe('a change to a module', () => {
  const SOURCE = `
    interface Hidden { depth: number }
    export interface Options { name: string; mode?: 'fast' | 'safe'; inner?: Hidden }
    export interface Handle { close(force?: boolean): Promise<{ code: number }> }
    export declare function open(options: Options, retries?: number): Handle;
    export declare class Failure { constructor(reason: string); readonly reason: string; private trace: string }
    export interface Job { run(input: { at: number }): void }
    export declare function define(job: Job): Job;
    export declare const LIMIT: number;`;

  function surfaceOf(source: string, released?: string[]) {
    const file = join(tempFolder({ 'index.ts': source }), 'index.ts');
    const program = ts.createProgram([file], { strict: true, types: [], lib: ['lib.es5.d.ts'] });
    return tidy(exportSurface(program, { lib: file }, released));
  }

  it.each([
    ['export declare const LIMIT', 'declare const LIMIT', ['gone: lib.LIMIT: number']],
    ['readonly reason: string;', '', ['gone: type lib.Failure.reason: string']],
    ['depth: number', '', ['gone: type lib.Options.inner.depth: number']],
    ['code: number', 'code: string', ['gone: type lib.Handle.close().code: number']],
    ["'fast' | 'safe'", "'fast'", ['gone: type lib.Options.mode: "safe"']],
    [', retries?: number', '', ['gone: lib.open(2): number']],
    ['retries?: number', 'retries: number', ['new: lib.open: requires argument 2']],
    ['name: string;', 'name: string; zone: string;', ['new: type lib.Options: requires zone']],
    ['name: string;', 'name?: string; zone?: string;', []],
    ["'fast' | 'safe'", "'fast' | 'safe' | 'lazy'", []],
    ['retries?: number', 'tries?: number, signal?: object', []],
    ['interface Handle {', 'interface Handle { id: string;', []],
    ['interface Hidden', 'export interface Hidden', []],
    ['private trace: string', '', []],
    ['{ at: number }', '{ at: number; by: string }, context: object', []],
  ])('from "%s" to "%s" gives %j', (from, to, expected) => {
    expect(SOURCE).toContain(from);
    const released = surfaceOf(SOURCE);
    expect(breaches(released, surfaceOf(SOURCE.replace(from, to), released))).toEqual(expected);
  });
});

it('notices a flag or a choice that has gone, and an argument that has become required', () => {
  const output = (flags: string, choices: string[]) => new Option(flags).choices(choices);
  const before = new Command('x')
    .argument('[id]')
    .option('--all')
    .addOption(output('-o, --output <f>', ['a', 'b']));
  const after = new Command('x')
    .argument('<id>')
    .option('--new')
    .addOption(output('--output <f>', ['a', 'c']));
  expect(compare(commandSurface(before), commandSurface(after))).toEqual([
    'gone: command x --all: stands alone',
    'gone: command x --output: "b"',
    'gone: command x --output: also -o',
    'new: command x: requires argument 1',
  ]);
});

it('notices a key that has gone, a changed default and a key that has become required', () => {
  const before: JsonSchema = { properties: { old: { type: 'string' }, size: { type: 'number', default: 8 } } };
  const added = { properties: { name: { type: 'string' } }, required: ['name'] };
  const after: JsonSchema = { properties: { size: { type: 'number', default: 4 }, added }, required: ['size'] };
  expect(compare(schemaSurface('file', before), schemaSurface('file', after))).toEqual([
    'gone: file.old: string',
    'gone: file.size: by default 8',
    'new: file: requires size',
  ]);
});

it('notices a label that has gone from a metric', () => {
  const scraped = (labels: string) => metricSurface(`# TYPE onkube_x counter\nonkube_x{${labels}} 1\n`);
  expect(compare(scraped('a="1",b="2"'), scraped('a="1",c="b=\\"2\\""'))).toEqual(['gone: metric onkube_x: label b']);
});

it("tells a route's own 404 from that of an unknown path", async () => {
  const url = await serveForTest(({ method, url: path }, response) => {
    if (path === '/') response.writeHead(method === 'POST' ? 400 : 405).end();
    else response.writeHead(404).end(method === 'GET' && path === '/runs/0' ? 'no such run' : `no path ${path}`);
  });
  expect(await routeSurface(url, ['/', '/runs/*', '/gone'])).toEqual(['route GET /runs/*', 'route POST /']);
});
