import { distance } from 'fastest-levenshtein';

const fold = (text: string): string => text.toLowerCase().replace(/[-_]/g, '');
const letters = (text: string): string => text.split('').sort().join('');

function typoDistance(written: string, candidate: string): number {
  const edits = distance(written, candidate);
  // Two swapped letters are one slip, and so is a name cut short or run on.
  if (edits === 2 && letters(written) === letters(candidate)) return 1;
  const [shorter = '', longer = ''] = [written, candidate].sort((a, b) => a.length - b.length);
  return shorter.length >= 4 && longer.startsWith(shorter) ? Math.min(edits, 1.5) : edits;
}

/** The candidate that a word is most likely a misspelling of, if any is near enough. */
export function closest(word: string, candidates: Iterable<string>): string | undefined {
  const allowed = word.length < 4 ? 1 : Math.max(1.5, Math.min(3, word.length / 3));
  const ranked = [...candidates].map((candidate) => ({ candidate, edits: typoDistance(fold(word), fold(candidate)) }));
  return ranked.filter(({ edits }) => edits <= allowed).sort((a, b) => a.edits - b.edits)[0]?.candidate;
}

/** The end of a message about an unknown word: `did you mean "x"?`, or else all that there is to choose from. */
export function suggestion(word: string, candidates: Iterable<string>): string {
  const all = [...candidates];
  const near = closest(word, all);
  if (near !== undefined) return `did you mean "${near}"?`;
  return all.length > 0 ? `choose from ${all.join(', ')}` : 'there are none';
}
