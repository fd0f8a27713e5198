//! What perfmon calls things in each language. All names here are in lower case.

use recording::Counter;

/// The names that the user gave to counters, in a language that is not built in.
pub type CustomNames = [(Counter, String)];

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Counter(Counter),
    Pid,
    /// How long the process has run.
    Age,
    /// The machine's committed bytes.
    Committed,
    CommitLimit,
    /// The machine's available memory, in units of this many bytes.
    Available(u64),
}

const PROCESS: &[&str] = &[
    "process",
    "prozess",
    "processus",
    "proceso",
    "processo",
    "процесс",
    "プロセス",
    "进程",
    "處理程序",
    "處理序",
];
const MEMORY: &[&str] = &[
    "memory",
    "arbeitsspeicher",
    "speicher",
    "mémoire",
    "memoria",
    "memória",
    "память",
    "メモリ",
    "内存",
    "記憶體",
];

const OF_PROCESS: [(Meaning, &[&str]); 7] = [
    (
        Meaning::Counter(Counter::PrivateBytes),
        &[
            "private bytes",
            "octets privés",
            "bytes privados",
            "bytes particulares",
            "byte privati",
            "байт исключительного пользования",
            "プライベート バイト",
            "专用字节",
            "专用字节数",
            "私用位元組",
        ],
    ),
    (
        Meaning::Counter(Counter::VirtualBytes),
        &[
            "virtual bytes",
            "virtuelle größe",
            "virtuelle bytes",
            "taille virtuelle",
            "octets virtuels",
            "bytes virtuales",
            "bytes virtuais",
            "byte virtuali",
            "байт виртуальной памяти",
            "仮想バイト",
            "虚拟字节",
            "虚拟字节数",
            "虛擬位元組",
        ],
    ),
    (
        Meaning::Counter(Counter::WorkingSet),
        &[
            "working set",
            "arbeitsseiten",
            "arbeitssatz",
            "plage de travail",
            "jeu de travail",
            "espacio de trabajo",
            "conjunto de trabajo",
            "conjunto de trabalho",
            "рабочий набор",
            "рабочее множество",
            "ワーキング セット",
            "工作集",
        ],
    ),
    (
        Meaning::Counter(Counter::Handles),
        &[
            "handle count",
            "handleanzahl",
            "nombre de handles",
            "nombre de descripteurs",
            "recuento de identificadores",
            "número de identificadores",
            "contagem de identificadores",
            "счетчик дескрипторов",
            "ハンドル数",
            "句柄计数",
            "句柄数",
            "控制代碼計數",
        ],
    ),
    (
        Meaning::Counter(Counter::Threads),
        &[
            "thread count",
            "threadanzahl",
            "nombre de threads",
            "número de subprocesos",
            "recuento de subprocesos",
            "contagem de threads",
            "счетчик потоков",
            "スレッド数",
            "线程计数",
            "线程数",
            "執行緒計數",
        ],
    ),
    (
        Meaning::Pid,
        &[
            "id process",
            "process id",
            "prozesskennung",
            "id de processus",
            "n° du processus",
            "id. de proceso",
            "id de proceso",
            "identificação do processo",
            "id processo",
            "идентификатор процесса",
            "код процесса",
            "プロセス id",
            "进程 id",
        ],
    ),
    (
        Meaning::Age,
        &[
            "elapsed time",
            "verstrichene zeit",
            "temps écoulé",
            "tiempo transcurrido",
            "прошло времени (сек)",
            "経過時間",
        ],
    ),
];

const OF_MEMORY: [(Meaning, &[&str]); 5] = [
    (
        Meaning::Committed,
        &[
            "committed bytes",
            "zugesicherte bytes",
            "octets validés",
            "bytes confirmados",
            "байт выделенной виртуальной памяти",
        ],
    ),
    (
        Meaning::CommitLimit,
        &[
            "commit limit",
            "zusagegrenze",
            "limite de mémoire dédiée",
            "límite de confirmación",
            "предел выделенной виртуальной памяти",
        ],
    ),
    (
        Meaning::Available(1),
        &[
            "available bytes",
            "verfügbare bytes",
            "octets disponibles",
            "bytes disponibles",
            "доступно байт",
        ],
    ),
    (
        Meaning::Available(1 << 10),
        &[
            "available kbytes",
            "verfügbare kb",
            "kilo-octets disponibles",
            "kbytes disponibles",
            "доступно кб",
        ],
    ),
    (
        Meaning::Available(1 << 20),
        &[
            "available mbytes",
            "verfügbare mb",
            "mégaoctets disponibles",
            "mbytes disponibles",
            "доступно мб",
        ],
    ),
];

/// The characters of a name, whatever its case and spaces.
fn letters(name: &str) -> impl Iterator<Item = char> {
    let visible = name.chars().filter(|character| !character.is_whitespace());
    visible.flat_map(char::to_lowercase)
}

fn is_among<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> bool {
    known
        .into_iter()
        .any(|known| letters(known).eq(letters(name)))
}

/// What a counter of an object holds.
pub fn meaning(object: &str, counter: &str, custom: &CustomNames) -> Option<Meaning> {
    let named = custom
        .iter()
        .find(|(_, names)| is_among(counter, names.split('|')));
    if let Some((counter, _)) = named {
        return Some(Meaning::Counter(*counter));
    }
    let meaning = built_in(object, counter)?;
    // The column that the user named takes the place of the usual one.
    let is_replaced = custom
        .iter()
        .any(|(counter, _)| meaning == Meaning::Counter(*counter));
    (!is_replaced).then_some(meaning)
}

fn built_in(object: &str, counter: &str) -> Option<Meaning> {
    let object = object.trim_end_matches(" V2").trim_end_matches(" v2");
    let table: &[_] = if is_among(object, PROCESS.iter().copied()) {
        &OF_PROCESS
    } else if is_among(object, MEMORY.iter().copied()) {
        &OF_MEMORY
    } else {
        return None;
    };
    let (meaning, _) = table
        .iter()
        .find(|(_, names)| is_among(counter, names.iter().copied()))?;
    Some(*meaning)
}
