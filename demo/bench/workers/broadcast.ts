const channel = new BroadcastChannel('bench by hand');
channel.onmessage = ({ data }) => channel.postMessage(data);
postMessage('ready');
