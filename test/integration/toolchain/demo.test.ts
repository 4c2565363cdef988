import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { eventually } from 'onkube/testing';
import { expect, it, onTestFinished } from 'vitest';
import { childEnv, PROJECT_ROOT, runProgram, tempFolder } from '../../support/index.ts';

const story = (title, order, body) =>
  `export default { title: '${title}', order: ${order}, scripted: ['Rook', 'the kubelet'], async play(stage) { ${body} } };`;

const SERVICE = `service: good
functions:
  greet: { handler: greet.ts, events: [{ kubernetes: { apiVersion: v1, kind: Namespace } }] }`;
const HANDLER = "import { defineFunction } from 'onkube'; export default defineFunction({ handle() {} });";

const STORIES = {
  'package.json': '{"type":"module"}',
  'good.ts': story(
    'A good story',
    3,
    `await stage.startService(${JSON.stringify(SERVICE)}, { 'greet.ts': ${JSON.stringify(HANDLER)} });
     await stage.until('greet has run', async () => (await stage.onkube(['runs'])).includes('greet'));`,
  ),
  'wrong.ts': story('A wrong story', 1, "await stage.check('pigs fly', () => false); stage.say('went on');"),
  'late.ts': story('A late story', 2, "await stage.until('it arrives', () => false, { timeoutMs: 1 });"),
  'empty.ts': story('An empty story', 4, ''),
};

const demoArgs = (...args) => [
  '--conditions=onkube-source',
  join(PROJECT_ROOT, 'infra/demo/main.ts'),
  ...['--stories', tempFolder(STORIES), ...args],
];

it('plays every story in order, and exits with status 1 if any went wrong', async () => {
  const { status, stdout } = await runProgram(process.execPath, demoArgs('--exit'));
  expect(stdout.match(/^\d\/4 .*|^ {2}[✓✗].*/gm)).toEqual([
    '1/4  A wrong story',
    '  ✗ Expected: pigs fly: it is not so',
    '2/4  A late story',
    expect.stringContaining('✗ Expected: it arrives: Gave up'),
    '3/4  A good story',
    '  ✓ greet has run',
    '4/4  An empty story',
    '  ✗ The story checked nothing.',
  ]);
  expect(stdout).toContain('Played by a script: Rook and the kubelet.');
  expect(stdout).toContain('Failed: wrong, late and empty.');
  expect(stdout).not.toContain('went on');
  expect(status).toBe(1);
});

it('plays one story, stays up with commands that work, and clears up on Ctrl-C', async () => {
  const demo = spawn(process.execPath, demoArgs('good'), { env: childEnv(), stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => void demo.kill('SIGKILL'));
  let output = '';
  demo.stdout.on('data', (chunk) => (output += chunk));
  await eventually(() => expect(output).toContain('Ctrl-C'), { timeoutMs: 170_000 });
  expect(output).toContain('1/1  A good story');

  // The npm script would install tools, which this test must not cause.
  const commands = output.match(/^ {6}(export|kubectl|npm) .*/gm).join(' &&\n');
  const script = commands.replace('npm run -s onkube --', '"$NODE" --conditions=onkube-source infra/cli/main.ts');
  const looked = await runProgram('sh', ['-c', script], { cwd: PROJECT_ROOT, env: { NODE: process.execPath } });
  expect(looked).toMatchObject({ status: 0, stdout: expect.stringContaining('greet') });

  demo.kill('SIGINT');
  expect(await once(demo, 'exit')).toEqual([0, null]);
  expect(existsSync(dirname(/KUBECONFIG=(\S+)/.exec(output)[1]))).toBe(false);
});

it('names the stories when asked for one that it does not have', async () => {
  expect(await runProgram(process.execPath, demoArgs('god'))).toMatchObject({
    status: 2,
    stderr: 'There is no story "god". The stories are: empty, good, late, wrong.\n',
  });
});
