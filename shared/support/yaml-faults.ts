// What is wrong with a YAML text, in words that say what to do about it.
import {
  isAlias,
  isMap,
  isScalar,
  isSeq,
  visit,
  type Document,
  type LineCounter,
  type Node,
  type YAMLError,
} from 'yaml';
import { suggestion } from './suggest.ts';

interface Fault {
  line: number;
  message: string;
}

/** Copying from a web page or a chat brings these. */
const SPECIAL_SPACE = /[\u00A0\u2000-\u200B\u3000]/;

const NO_COMMENTS = 'JSON has no comments, and those of YAML start with #; remove this one';

/** A fault that the line shows by itself. The words never quote it, since it may hold a password. */
export function faultInLine(line: string): string | undefined {
  if (/^ *\t/.test(line)) return 'this line is indented with a tab; YAML needs spaces';
  if (SPECIAL_SPACE.test(line)) return 'this line has a non-breaking or other special space; use plain spaces';
  if (line.startsWith('```')) return 'this line is a Markdown fence; remove it, and the one that closes it';
  if (/(?:^\s*|[,{["]\s+)\/[/*]/.test(line)) return NO_COMMENTS;
  return undefined;
}

function explain(error: YAMLError, fromHere: string, line: string): string {
  if (error.code === 'DUPLICATE_KEY') {
    return `the key ${fromHere.split(/:(?:\s|$)/)[0] ?? ''} appears twice; remove or rename one`;
  }
  const evident = faultInLine(line);
  if (evident) return evident;
  if (error.code === 'TAG_RESOLVE_FAILED') return 'a value that starts with ! is a YAML tag; put it in quotes';
  if (/(?::|^\s*-)\s+(?:\*[\s/]|@)/.test(line)) return 'a value that starts with * or @ needs quotes around it';
  // Some of the library's messages end with the text that they stumbled on, which may be a password.
  const reason = `not valid YAML: ${error.message.replace(/: .*/s, '')}`;
  if (/[{[,]\s*(?:[\w-]+:\s*)?\$\{/.test(line)) return `${reason}; inside { } or [ ], put a \${…} value in quotes`;
  if (error.code === 'BLOCK_AS_IMPLICIT_KEY') {
    return `${reason}; check the indentation here and on the next line, and quote a value that holds ": "`;
  }
  return `${reason}; check the indentation, quotes and brackets`;
}

/** An alias without an anchor passes here, since it has a message of its own. */
function canMerge(document: Document, value: unknown): boolean {
  const target = (node: unknown): unknown => (isAlias(node) ? node.resolve(document) : node);
  const merged = target(value);
  return (isSeq(merged) ? merged.items.map(target) : [merged]).every((node) => node === undefined || isMap(node));
}

/** In JSON, YAML takes a `//` comment for the start of the next key, or for the end of a number. */
function swallowedComment(key: unknown, value: unknown): Node | undefined {
  if (!isScalar(key)) return undefined;
  if (key.type === 'PLAIN') return /^\/[/*].*\s"/.test(key.source ?? '') ? key : undefined;
  const isBare = isScalar(value) && value.type === 'PLAIN';
  return isBare && /^(?:-?[\d.]+|true|false|null)\s+\/[/*]/.test(value.source ?? '') ? value : undefined;
}

/** Faults that the parser lets through, and that would crash later or change a value without a word. */
function hiddenFaults(document: Document, report: (node: Node, message: string) => void): void {
  const anchors = new Map<string, Node>();
  visit(document, {
    Value(_key, node) {
      if (node.anchor) anchors.set(node.anchor, node);
      if (node.tag === '!') report(node, 'YAML drops a ! at the start of a value; put the value in quotes');
    },
    Alias(_key, node, ancestors) {
      const target = anchors.get(node.source);
      const hint = anchors.size > 0 ? suggestion(node.source, anchors.keys()) : 'quote a value that starts with *';
      if (!target) report(node, `no anchor &${node.source} comes before this alias; ${hint}`);
      else if (ancestors.includes(target)) report(node, `the alias *${node.source} is inside its own anchor`);
    },
    Pair(_key, { key, value }) {
      const comment = swallowedComment(key, value);
      if (comment) report(comment, NO_COMMENTS);
      if (isScalar(key) && typeof key.value === 'symbol' && !canMerge(document, value)) {
        report(key, '<< merges maps only; write it like <<: *defaults');
      }
      if (isScalar(key) && key.value === '__proto__') report(key, '__proto__ cannot be a key; rename it');
      if (isScalar(key) && key.type === 'PLAIN' && key.source?.search(SPECIAL_SPACE) === 0) {
        report(key, 'this line is indented with a non-breaking or other special space; use plain spaces');
      }
    },
  });
}

export function yamlFaults(document: Document, text: string, lines: LineCounter): Fault[] {
  const faults: Fault[] = [];
  const unknownTags = document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED');
  for (const error of [...document.errors, ...unknownTags].sort((a, b) => a.pos[0] - b.pos[0])) {
    const offset = Math.min(error.pos[0], text.trimEnd().length);
    const { line, col } = lines.linePos(offset);
    const [lineText = ''] = text.slice(offset - col + 1).split('\n', 1);
    faults.push({ line, message: explain(error, lineText.slice(col - 1), lineText) });
    // After any other fault the parser is guessing, and what it says next misleads.
    if (error.code !== 'DUPLICATE_KEY' && error.code !== 'TAG_RESOLVE_FAILED') return faults;
  }
  hiddenFaults(document, (node, message) => faults.push({ line: lines.linePos(node.range?.[0] ?? 0).line, message }));
  return faults;
}
