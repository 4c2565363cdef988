import { expect, it } from 'vitest';
import { layOut } from '../../../infra/console/page/graph-layout.ts';
import { lanesOf } from '../../../infra/console/page/lanes.ts';

function placesOf(...arrows: string[]) {
  const edges = arrows.map((arrow) => ({ from: arrow[0]!, to: arrow[1]! }));
  const ids = new Set(edges.flatMap(({ from, to }) => [from, to]));
  const nodes = [...ids].map((id) => ({ id, label: id, type: 'function' as const }));
  return Object.fromEntries([...layOut({ nodes, edges })].map(([id, { column, row }]) => [id, `${column},${row}`]));
}

it('draws a node to the right of all that lead to it, each in a place of its own', () => {
  expect(placesOf('ab', 'bc', 'ad', 'ec', 'fg')).toEqual({
    a: '0,0',
    b: '1,0',
    c: '2,0',
    d: '1,1',
    e: '0,1',
    f: '0,2',
    g: '1,2',
  });
});

it('draws cycles, also one that nothing leads into', () => {
  expect(placesOf('ab', 'bc', 'cb', 'xy', 'yx')).toEqual({ a: '0,0', b: '1,0', c: '2,0', x: '0,1', y: '1,1' });
});

it("sorts an Operation's steps by node, and keeps the others in their place", () => {
  const step = (id: string, input?: unknown) => ({ id, input, function: 'f', state: 'unstarted' as const });
  const lanes = lanesOf([
    step('/check'),
    step('/activate', 'text'),
    step('/nodes/a/drain', { node: 'a' }),
    step('/nodes/b/drain', { node: 'b' }),
    step('/nodes/a/wait', { node: '${{ steps.x }}' }),
    step('/report', null),
  ]);
  expect(lanes.map(({ node, steps }) => [node, ...steps.map(({ id }) => id)])).toEqual([
    [undefined, '/check', '/activate'],
    ['a', '/nodes/a/drain', '/nodes/a/wait'],
    ['b', '/nodes/b/drain'],
    [undefined, '/report'],
  ]);
});
