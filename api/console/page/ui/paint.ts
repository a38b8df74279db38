// Defers work until the browser has painted a frame.

import { useLayoutEffect, useState } from "preact/hooks";

/**
 * Becomes true after the first frame in which `isReady` is true, and then stays true. `useEffect`
 * does not guarantee this order, because a second render runs the pending effects before the frame.
 */
export function useIsPainted(isReady: boolean): boolean {
  const [isPainted, setIsPainted] = useState(false);
  useLayoutEffect(() => {
    if (!isReady) return;
    // A hidden tab has no frames.
    if (document.hidden) setIsPainted(true);
    else requestAnimationFrame(() => setTimeout(() => setIsPainted(true)));
  }, [isReady]);
  return isPainted;
}
