import { Option, type Command } from 'commander';
import { stringify } from 'yaml';
import type { Manifest } from '../../../shared/kube/objects.ts';
import { ownCrds } from '../../manifests/crds.ts';
import { addCommand } from '../options.ts';

/** kubectl reads YAML 1.1, in which a bare `on` or `no` is a boolean. */
const asYaml = (manifest: Manifest): string =>
  `---\n${stringify(manifest, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 })}`;

export function register(program: Command): void {
  addCommand(program, 'manifests', 'Print YAML to apply to a cluster')
    .addOption(new Option('--target <target>', 'what to print').choices(['crds']).makeOptionMandatory())
    .action(() => {
      process.stdout.write(ownCrds.map(asYaml).join(''));
    });
}
