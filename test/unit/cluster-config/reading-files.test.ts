import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { readSpec } from '../../../infra/cli/cluster-config/read-file.ts';
import { tempFolder } from '../../support/index.ts';

const GRAVITY = 'kind: ClusterConfiguration\nversion: v1\nspec:\n  global:\n    highAvailability: true\n';
const RESOURCE = GRAVITY.replace('version: v1', 'apiVersion: onkube.dev/v1alpha1\nmetadata: {name: cluster}');

const read = (text: string | Uint8Array) => readSpec(join(tempFolder({ 'cluster.yaml': text }), 'cluster.yaml'));

describe("a ClusterConfiguration's file", () => {
  it.each([
    ["in Gravity's form", GRAVITY],
    ['as the resource', RESOURCE],
    ['with a BOM and CRLF', `\ufeff${GRAVITY.replaceAll('\n', '\r\n')}`],
    ['in UTF-16', Buffer.from(`\ufeff${GRAVITY}`, 'utf16le')],
    ['with keys that have no value', `${GRAVITY}    flannelBackend:\n  kubelet:\n`],
  ])('is read %s', async (_, text) => {
    expect(await read(text)).toEqual({ global: { highAvailability: true } });
  });

  it.each([
    [GRAVITY.replace('highAvailability', 'highAvailabilty'), /cluster\.yaml:5: .*unknown key.*highAvailability/],
    [GRAVITY.replace('true', '"true"'), /cluster\.yaml:5: .*must be true or false/],
    [GRAVITY.replace('v1', 'v2'), /cluster\.yaml:2: version/],
    [RESOURCE.replace('name: cluster', 'name: prod'), /cluster\.yaml:3: metadata\.name/],
    [`${GRAVITY}---\n${GRAVITY}`, /a second document/],
    ['kind: ClusterConfiguration\nversion: v1\n', /spec: is missing/],
  ])('is refused with the line of its mistake (%#)', async (text, message) => {
    await expect(read(text)).rejects.toThrow(message);
  });
});
