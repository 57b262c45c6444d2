/* Reads $FAULT and decides which calls it applies to. */
#define _GNU_SOURCE
#include "shim.h"
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { MOST = 32 };

static struct fault {
  const char *name;
  enum moment moment;
  fault_fn *strike;
} faults[MOST];

static struct rule {
  const struct fault *fault;
  const char *keys[MOST], *values[MOST];
  long matches;
} rules[MOST];

static int fault_count, rule_count = -1;

void define_fault(const char *name, enum moment moment, fault_fn *strike) {
  faults[fault_count++] = (struct fault){name, moment, strike};
}

const char *text(const struct rule *rule, const char *key, const char *otherwise) {
  for (int i = 0; rule->keys[i]; i++)
    if (!strcmp(rule->keys[i], key)) return rule->values[i];
  return otherwise;
}

double number(const struct rule *rule, const char *key, double otherwise) {
  const char *value = text(rule, key, NULL);
  return value ? atof(value) : otherwise;
}

static int allows_number(const struct rule *rule, const char *key, long value) {
  char *list = (char *)text(rule, key, NULL);
  if (!list) return 1;
  do {
    long low = strtol(list, &list, 10), high = low;
    if (!strncmp(list, "..", 2)) high = list[2] && list[2] != ',' ? strtol(list + 2, &list, 10) : LONG_MAX;
    if (low <= value && value <= high) return 1;
  } while (*list++ == ',');
  return 0;
}

static int allows_name(const struct rule *rule, const char *key, const char *name) {
  const char *list = text(rule, key, name);
  size_t length = strlen(name);
  for (const char *at = list; (at = strstr(at, name)); at++)
    if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ',')) return 1;
  return 0;
}

static int is_set(const char *setting) {
  char *name = strndupa(setting, strcspn(setting, "="));
  const char *value = getenv(name), *wanted = strchr(setting, '=');
  return value && (!wanted || strstr(value, wanted + 1));
}

static int applies_to_this_process(const struct rule *rule) {
  int rank, count;
  unsigned draw;
  char host[256];
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_size(MPI_COMM_WORLD, &count);
  if (gethostname(host, sizeof host) || getrandom(&draw, sizeof draw, 0) < 0) abort();
  const char *needed = text(rule, "if", NULL), *cure = text(rule, "unless", NULL);
  return allows_number(rule, "rank", rank) && allows_number(rule, "count", count) &&
         allows_name(rule, "host", host) && (!needed || is_set(needed)) && !(cure && is_set(cure)) &&
         draw / (UINT_MAX + 1.0) < number(rule, "chance", 1);
}

static void read_rules(void) {
  char *all = strdup(getenv("FAULT") ? getenv("FAULT") : ""), *words;
  rule_count = 0;
  while ((words = strsep(&all, ";")) && rule_count < MOST) {
    char *rest, *word = strtok_r(words, " ", &rest);
    if (!word) continue;
    struct rule rule = {0};
    for (int i = 0; i < fault_count; i++)
      if (!strcmp(faults[i].name, word)) rule.fault = &faults[i];
    if (!rule.fault) {
      fprintf(stderr, "shim: no fault is called %s\n", word);
      _exit(99);
    }
    for (int i = 0; i < MOST - 1 && (word = strtok_r(NULL, " ", &rest)); i++) {
      rule.keys[i] = strsep(&word, "=");
      rule.values[i] = word ? word : "";
    }
    if (applies_to_this_process(&rule)) rules[rule_count++] = rule;
  }
}

void consult_rules(struct call *call, enum moment moment) {
  static struct call previous = {.name = "none"};
  if (rule_count < 0) read_rules();
  for (struct rule *rule = rules; rule < rules + rule_count; rule++) {
    if (rule->fault->moment != moment || !allows_name(rule, "call", call->name)) continue;
    if (!allows_name(rule, "previous", previous.name) || !allows_number(rule, "previous_bytes", (long)previous.bytes))
      continue;
    int group = 0;
    if (call->comm != MPI_COMM_NULL) PMPI_Comm_size(call->comm, &group);
    if (!allows_number(rule, "group", group) || !allows_number(rule, "peer", call->peer) ||
        !allows_number(rule, "bytes", (long)call->bytes))
      continue;
    double strike = rule->matches++ - number(rule, "after", 0);
    if (strike >= 0 && strike < number(rule, "times", 1e18)) rule->fault->strike(call, rule);
  }
  if (moment == AFTER) previous = *call;
}
