// Calls go both ways over one link, so each end both forwards and responds, and a frame must find its side.

import { Forwarder } from './forwarder.js';
import type { Link, LinkErrors, ServingLinkThread } from './link.js';
import { Responder } from './responder.js';

/** `ownHandlers` take the frames that the link's user adds, in their order among the calls' frames. */
export function connect(link: Link, thread: ServingLinkThread, errors: LinkErrors, ownHandlers: object = {}) {
  const forwarder = new Forwarder(link, thread);
  const responder = new Responder(link, thread, errors);
  const handlers = new Map<unknown, (...parts: never) => void>(
    Object.entries({ ...ownHandlers, ...forwarder.handlers, ...responder.handlers }),
  );
  link.onFrame = (frame) => {
    try {
      const [kind, ...parts] = frame as unknown[];
      handlers.get(kind)?.(...(parts as never));
    } catch (error) {
      thread.reportError(errors.unreadable, [], error);
    }
  };
  link.onGone = () => {
    forwarder.end(errors.peerGone);
    responder.end();
  };
  return { forwarder, responder };
}
