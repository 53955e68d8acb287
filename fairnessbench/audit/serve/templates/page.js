const $ = (id) => document.getElementById(id);
const UNREACHABLE = "The file could not be sent, or the program that serves this page has stopped. " +
  "Check that it is running, choose the file again and retry.";
// The scan's key is kept in the address, so that reloading the page loses nothing.
const currentKey = () => location.hash.slice(1);
const setKey = (key) => history.replaceState(null, "", key ? `#${key}` : "/");
let upload = null;

function show(part) {
  const appears = part && $(part).hidden;
  for (const id of ["problem", "working", "result"]) $(id).hidden = id !== part;
  $("start").disabled = part === "working";
  if (appears) $(part).scrollIntoView({ block: "nearest" });
}

function showProgress(stage, share) {
  if ($("stage").textContent !== stage) $("stage").textContent = stage;
  if (share == null) $("progress").removeAttribute("value");
  else $("progress").value = share;
  show("working");
}

function showProblem(message, fields = []) {
  for (const name of fields) $(name).closest("details").open = true;
  $("problem").textContent = message;
  show("problem");
}

function showResult(key, status) {
  const paragraph = (className) => (textContent) =>
    Object.assign(document.createElement("p"), { className, textContent });
  $("scanned").textContent = status.file;
  $("summary").replaceChildren(...status.summary.map(paragraph("")), ...status.notes.map(paragraph("notice")));
  for (const link of document.querySelectorAll("[data-file]")) link.href = `/scans/${key}/${link.dataset.file}`;
  show("result");
}

async function follow(key) {
  let status;
  try {
    const reply = await fetch(`/scans/${encodeURIComponent(key)}`);
    status = reply.ok ? await reply.json() : { state: "failed", message: await reply.text() };
  } catch {
    status = { state: "failed", message: UNREACHABLE };
  }
  if (key !== currentKey()) return;
  if (status.state === "done") return showResult(key, status);
  if (status.state === "failed") return showProblem(status.message, status.fields);
  showProgress(status.state === "waiting" ? "Waiting for an earlier scan" : status.stage ?? "Starting", status.share);
  setTimeout(follow, 400, key);
}

$("settings").onsubmit = (event) => {
  event.preventDefault();
  const [file] = $("file").files;
  setKey("");
  if (file.size > Number($("file").dataset.limit)) return showProblem($("file").dataset.tooLarge);
  const query = new URLSearchParams([...new FormData($("settings")), ["file", file.name]]);
  upload = new XMLHttpRequest(); // fetch tells nothing of an upload's progress
  upload.open("POST", `/scans?${query}`);
  upload.upload.onprogress = (sent) => showProgress("Sending the file", sent.loaded / (sent.total || 1));
  upload.onerror = () => showProblem(UNREACHABLE);
  upload.onload = () => {
    if (upload.status !== 202) return showProblem(upload.responseText);
    setKey(JSON.parse(upload.responseText).key);
    follow(currentKey());
  };
  showProgress("Sending the file", 0);
  upload.send(file);
};

$("stop").onclick = $("delete").onclick = async () => {
  const key = currentKey();
  upload?.abort();
  setKey("");
  if (key) await fetch(`/scans/${encodeURIComponent(key)}`, { method: "DELETE" }).catch(() => {});
  show(null);
};

if (currentKey()) follow(currentKey());
