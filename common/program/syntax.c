#include "common/program/syntax.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static void skip_space(const char **text)
{
    *text += strspn(*text, " \t\r\n");
}

static bool take(const char **text, char wanted)
{
    skip_space(text);
    bool found = **text == wanted;
    *text += found;
    return found;
}

static enum status expected(const char *what, const char *text, struct error *err)
{
    skip_space(&text);
    if (!*text)
        return error_set(err, STATUS_INVALID, "expected %s at the end", what);
    int shown = 0;
    while (shown < SYNTAX_WORD_BYTES && text[shown] >= ' ' && text[shown] <= '~')
        shown++;
    if (shown == 0)
        return error_set(err, STATUS_INVALID, "expected %s, not the byte 0x%02x", what,
                         (unsigned char)*text);
    return error_set(err, STATUS_INVALID, "expected %s at \"%.*s\"", what, shown, text);
}

static bool take_word(const char **text, char word[SYNTAX_WORD_BYTES])
{
    skip_space(text);
    size_t length = strspn(*text, LETTERS) ? strspn(*text, LETTERS "0123456789") : 0;
    if (length == 0 || length >= SYNTAX_WORD_BYTES)
        return false;
    *(char *)mempcpy(word, *text, length) = '\0';
    *text += length;
    return true;
}

/* The program that loaded the library may have chosen a locale with a decimal comma. */
static bool take_decimal(const char **text, double *number)
{
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    ASSERT(plain);
    char *end;
    *number = strtod_l(*text, &end, plain);
    freelocale(plain);
    bool found = end != *text;
    *text = end;
    return found;
}

static enum status take_number(const char **text, struct numbers *numbers, struct error *err)
{
    const char *start = *text;
    double number, divisor = 1;
    if (numbers->count == SYNTAX_LIST_MAX)
        return error_set(err, STATUS_INVALID, "a list has at most %d numbers", SYNTAX_LIST_MAX);
    if (!take_decimal(text, &number) || (take(text, '/') && !take_decimal(text, &divisor)))
        return expected("a number", *text, err);
    if (divisor == 0 || !(fabs(number / divisor) <= FLT_MAX))
        return expected("a finite number", start, err);
    numbers->items[numbers->count++] = number / divisor;
    return STATUS_OK;
}

enum status syntax_take_literal(const char **text, struct literal *literal, struct error *err)
{
    literal->word[0] = '\0';
    literal->numbers.count = 0;
    literal->is_list = take(text, '[');
    if (!literal->is_list)
        return take_word(text, literal->word) ? STATUS_OK
                                              : take_number(text, &literal->numbers, err);
    do {
        if (take_number(text, &literal->numbers, err) != STATUS_OK)
            return error_status(err);
    } while (take(text, ','));
    return take(text, ']') ? STATUS_OK : expected("',' or ']'", *text, err);
}

static enum status take_arguments(const char **text, struct call *call, struct error *err)
{
    do {
        if (call->count == SYNTAX_ARGUMENTS_MAX)
            return error_set(err, STATUS_INVALID, "too many arguments");
        struct argument *argument = &call->arguments[call->count++];
        const char *ahead = *text;
        if (take_word(&ahead, argument->name) && take(&ahead, '='))
            *text = ahead;
        else
            argument->name[0] = '\0';
        if (syntax_take_literal(text, &argument->value, err) != STATUS_OK)
            return error_status(err);
    } while (take(text, ','));
    return take(text, ')') ? STATUS_OK : expected("',' or ')'", *text, err);
}

enum status syntax_take_call(const char **text, struct call *call, bool *more, struct error *err)
{
    call->count = 0;
    if (!take_word(text, call->name))
        return expected("a step's name", *text, err);
    if (take(text, '(') && !take(text, ')') && take_arguments(text, call, err) != STATUS_OK)
        return error_wrap(err, "%s", call->name);
    *more = take(text, '|');
    return *more || !**text ? STATUS_OK : expected("'|' before the next step", *text, err);
}
