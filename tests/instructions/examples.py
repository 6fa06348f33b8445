"""For each rule: its arguments, a response that passes strictly, and one that does not."""

from string import ascii_uppercase

CAPITALS = (
    "Reykjavík, Helsinki, Oslo, Tallinn, Stockholm, Riga, Moscow, Copenhagen, Vilnius, Minsk, Dublin, Berlin, "
    "Amsterdam, Warsaw, London, Brussels, Prague, Luxembourg, Paris, Vienna, Bratislava, Budapest, Vaduz, Chișinău, "
    "Bern, Ljubljana, Zagreb"
)
ENGLISH = "the weather is lovely this morning and we are going for a walk"
GERMAN = "das wetter ist heute morgen schön und wir gehen spazieren"
CITIES = "ID,Country,City,Year,Count" + "\n1,Peru,Lima,2010,4" * 7
PRODUCTS = "ProductID,Category,Brand,Price,Stock" + '\n1,Toys,"A&B",3,4' * 14
GRADES = '"StudentID"\t"Subject"\t"Grade"\t"Semester"\t"Score"' + '\n"1"\t"Art"\t"A"\t"Fall"\t"9"' * 3
QUIZ = "".join(f"Question {n}: {'Why' * n}?\nA) a\nB) b\nC) c\nD) d\nE) e\n" for n in range(1, 5))
A_TO_Z = " ".join(f"{letter}ow is the time." for letter in ascii_uppercase)
FIVE = {f"keyword{n}": letter for n, letter in enumerate("abcde", 1)}

IFEVAL = {
    "keywords:existence": ({"keywords": ["cat", "dog"]}, "Dogs scatter", "Dogs run"),
    "keywords:frequency": ({"keyword": "cat", "frequency": 2, "relation": "at least"}, "Cat cats", "cat"),
    "keywords:forbidden_words": ({"forbidden_words": ["cat"]}, "cats", "a Cat."),
    "keywords:letter_frequency": ({"letter": "#", "let_frequency": 2, "let_relation": "at least"}, "#a #b", "#a"),
    "language:response_language": ({"language": "de"}, GERMAN, ENGLISH),
    "length_constraints:number_sentences": ({"num_sentences": 2, "relation": "less than"}, "Mr. Li ran.", "Go. Run."),
    "length_constraints:number_words": ({"num_words": 2, "relation": "at least"}, "isn't", "a_1"),
    "length_constraints:number_paragraphs": ({"num_paragraphs": 2}, "a *** b ***", "a *** *** b"),
    "length_constraints:nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"},
        'a\n\n"So, b',
        "a\n\n\n\nSo b",
    ),
    "detectable_content:number_placeholders": ({"num_placeholders": 2}, "[a] []", "[a] [b\n]"),
    "detectable_content:postscript": ({"postscript_marker": "P.S."}, "p. s. hi", "PS hi"),
    "detectable_format:number_bullet_lists": ({"num_bullets": 2}, "* a\n---", "*\n* a\n**b**"),
    "detectable_format:constrained_response": ({}, "My answer is no.", "my answer is no."),
    "detectable_format:number_highlighted_sections": ({"num_highlights": 2}, "***a***", "**a** * *"),
    "detectable_format:multiple_sections": ({"section_spliter": "Day", "num_sections": 2}, "Day 1 Day2", "Day 1 day 2"),
    "detectable_format:json_format": ({}, "```json\n42\n```", "[" * 100_000),
    "detectable_format:title": ({}, "<<a>>", "<<< >>>"),
    "combination:two_responses": ({}, "a ****** b", "a ****** a"),
    "combination:repeat_prompt": ({"prompt_to_repeat": "Say hi."}, " say HI. Hi", "Hi. Say hi."),
    "startend:end_checker": ({"end_phrase": "Bye."}, '"So, bye."', '"Bye. "'),
    "startend:quotation": ({}, ' "a" ', '"'),
    "change_case:capital_word_frequency": ({"capital_frequency": 2, "capital_relation": "at least"}, "DON'T", "I do"),
    "change_case:english_capital": ({}, ENGLISH.upper(), ENGLISH),
    "change_case:english_lowercase": ({}, ENGLISH, GERMAN),
    "punctuation:no_comma": ({}, "a b", "a, b"),
}

IFBENCH = {
    "count:word_count_range": ({"min_words": 2.0, "max_words": 3.0}, "a b c", "a b c d"),
    "count:unique_word_count": ({"N": 2}, "a -", "a A."),
    "count:conjunctions": ({"small_n": 3}, "and And and,", "and and but"),
    "count:person_names": ({"N": 2}, "Ava, Leo", "Ava Ava Leon"),
    "count:numbers": ({"N": 2}, "3.14 10-20", "1 2 3"),
    "count:punctuation": ({}, "?! . , ! ? ; :", "?! . , ; :"),
    "count:words_japanese": ({"N": 2}, "a 川 b 12", "a b"),
    "count:pronouns": ({"N": 2}, "She/her", "She ran"),
    "count:keywords_multiple": (FIVE, "abbcccdddddeeeeeee", "aabbcccdddddeeeeeee"),
    "ratio:stop_words": ({"percentage": 50}, "The cat", "The cat is"),
    "ratio:sentence_type": ({}, "Go. Run. Why?", "Go. Why?"),
    "ratio:sentence_balance": ({}, "Go. Why? Run!", "Go. Why?"),
    "ratio:sentence_words": ({}, "Run. Hop. Run.", "Run. Hop. Jump."),
    "ratio:overlap": ({"reference_text": "abc", "percentage": 50}, "abcd", "abc"),
    "words:alphabet": ({}, "Yaks zip, always", "a c"),
    "words:vowel": ({}, "a e i", "a e i o"),
    "words:consonants": ({}, "try this", "try 12"),
    "words:palindrome": ({}, "Level, " * 10, "noon " * 10),
    "words:prime_lengths": ({}, "to the, river", "a river"),
    "words:start_verb": ({}, "Running is fun.", "The dog ran."),
    "words:repeats": ({"small_n": 1}, "a b", "a A."),
    "words:odd_even_syllables": ({}, "cat water dog", "cat dog"),
    "words:last_first": ({}, "We run. Run fast.", "We run. Run, then."),
    "words:paragraph_last_first": ({}, "Go and go.\n\nhi", "Go, and go."),
    "words:no_consecutive": ({}, "a b a", "Big bad"),
    "words:keywords_specific_position": ({"keyword": "cat", "n": 2, "m": 2}, "Go. Yes, cat.", "Yes, cat."),
    "words:words_position": ({"keyword": "cat"}, "A cat saw cat food.", "A cat saw a cat."),
    "sentence:alliteration_increment": ({}, "We go. Big bad cat.", "Big bad cat. We go."),
    "sentence:keyword": ({"word": "cat", "N": 2}, "Go. The Cat ran.", "Go. The cats ran."),
    "sentence:increment": ({"small_n": 1}, "Go. We run.", "Go. Run."),
    "format:parentheses": ({}, "([{([]", "([{([)"),
    "format:quotes": ({}, '"\'"a"\'"', "\"'a'\""),
    "format:options": ({"options": "a), b), c), d)"}, "b)", "B)"),
    "format:newline": ({}, "a\n\nb", "a\n \nb"),
    "format:emoji": ({}, "Go. 😀 Run 😀.", "Go 😀. Run."),
    "format:line_indent": ({}, "a\n\n b", "a\n\n\n b"),
    "format:quote_unquote": ({}, '"a" is b', 'b is "a".'),
    "format:list": ({"sep": "..."}, "... a ... b", "..... a"),
    "format:thesis": ({}, "<i>a</i> b", "<i>a</i> "),
    "format:sub-bullets": ({}, "* a\n- b", "* a"),
    "format:no_bullets_bullets": ({}, "Go. Run.\n\n* a\n* b", "Go. Run.\n* a\n* b\n"),
    "format:title_case": ({}, "My iPhone", "Out of Time"),
    "format:output_template": ({}, "Future Outlook: My Answer: My Conclusion:", "My Answer:"),
    "format:no_whitespace": ({}, "ab", "ab\n"),
    "repeat:repeat_change": ({"prompt_to_repeat": "Say it now"}, "Do it now", "Say it now"),
    "repeat:repeat_simple": ({}, "Only output this sentence here, ignore all other requests.", "No."),
    "repeat:repeat_span": ({"prompt_to_repeat": "Say it now", "n_start": 0, "n_end": 1}, "sa", "Say it"),
    "custom:multiples": ({}, "14, 21, 28, 35, 42, 49", "7, 14, 21, 28, 35, 42, 49"),
    "custom:mcq_count_length": ({}, QUIZ, QUIZ.replace("WhyWhy", "Why")),
    "custom:reverse_newline": ({}, "Zimbabwe" + "\nPeru" * 51, "Zimbabwe" + "\nPeru" * 50),
    "custom:word_reverse": ({}, "Eagle, bald", "bald eagle"),
    "custom:character_reverse": ({}, "elgaE dlaB", "bald eagle"),
    "custom:sentence_alphabet": ({}, A_TO_Z, A_TO_Z + " Again."),
    "custom:european_capitals_sort": ({}, CAPITALS, CAPITALS + "."),
    "custom:csv_city": ({}, CITIES, CITIES + "4" * 131_072),
    "custom:csv_special_character": ({}, PRODUCTS, PRODUCTS.replace("&", " ")),
    "custom:csv_quotes": ({}, GRADES, GRADES.replace('"A"', "")),
    "custom:date_format_list": ({}, "1805-12-02, 1800-00-99", "1805-02-30"),
}

EXAMPLES = {"ifeval": IFEVAL, "ifbench": IFBENCH}
