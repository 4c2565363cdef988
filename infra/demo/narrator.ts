import { styleText } from 'node:util';

const WIDEST = 110;

function wrap(text: string, indent: string): string {
  const width = Math.max(40, Math.min(process.stdout.columns || WIDEST, WIDEST) - indent.length);
  return text
    .replace(new RegExp(`(.{1,${width}})(?: +|$)`, 'gm'), '$1\n')
    .trimEnd()
    .replaceAll('\n', `\n${indent}`);
}

/** The demo's voice. Colour is added only where standard output takes it. */
export const narrator = {
  heading(text: string): void {
    console.log(`\n${styleText('bold', text)}`);
  },
  aside(text: string): void {
    console.log(`  ${styleText('gray', wrap(text, '  '))}`);
  },
  say(text: string): void {
    console.log(`  ${wrap(text, '  ')}`);
  },
  show(text: string): void {
    console.log(styleText('cyan', text.trimEnd().replace(/^/gm, '      ')));
  },
  passed(claim: string): void {
    console.log(`  ${styleText('green', '✓')} ${wrap(claim, '    ')}`);
  },
  failed(reason: string): void {
    console.log(`  ${styleText('red', `✗ ${wrap(reason, '    ')}`)}`);
  },
};
