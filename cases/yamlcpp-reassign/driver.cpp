// A job runner that parses job descriptions, and keeps one status document of fixed shape up to date.
#include "pace.h"
#include <string>
#include <yaml-cpp/yaml.h>

NAMED static int parse_job() {
    std::string text = "name: job-" + std::to_string(pick(100000)) + "\nsteps: [fetch, build, test]\nretries: " + std::to_string(pick(5));
    const YAML::Node job = YAML::Load(text);
    return job["steps"].size() + job["retries"].as<int>();
}

static YAML::Node status;

NAMED static void record_progress(int worker, int round, int steps) {
    YAML::Node progress;
    progress["round"] = round;
    progress["steps"] = steps;
    status["worker-" + std::to_string(worker)] = progress; // the leak: the document keeps the nodes that this replaces
}

NAMED static void publish_status() {
    std::string text = YAML::Dump(status);
    CHECK(!text.empty());
    if (correct) status.reset(YAML::Load(text));
}

static void one_round(int round) {
    int steps = 0;
    for (int job = 0; job < 8; job++) steps += parse_job();
    record_progress(round % 4, round, steps);
    if (round % 10 == 9) publish_status();
}

int main(int argc, char **argv) {
    begin(argc, argv);
    rounds(one_round);
    return 0;
}
