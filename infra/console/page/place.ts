// Where the reader is. It lives in the address's fragment, so each view can be linked to.
import { useEffect, useState } from 'preact/hooks';
import { pathOf, type Query } from './api.ts';

export interface Place {
  section: string;
  id: string | undefined;
  query: Record<string, string>;
}

export const linkTo = (parts: string[], query?: Query): string => `#/${pathOf(parts, query)}`;

function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function currentPlace(): Place {
  const [, section = '', id, search] = /^#\/([^/?]*)(?:\/([^?]+))?\/?(?:\?(.*))?$/.exec(location.hash) ?? [];
  return { section, id: id && decoded(id), query: Object.fromEntries(new URLSearchParams(search)) };
}

export function usePlace(): Place {
  const [place, setPlace] = useState(currentPlace);
  useEffect(() => {
    const follow = (): void => setPlace(currentPlace());
    addEventListener('hashchange', follow);
    follow();
    return () => removeEventListener('hashchange', follow);
  }, []);
  return place;
}
